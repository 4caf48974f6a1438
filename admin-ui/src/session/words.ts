import { words } from '@/i18n/words';

export const t = words({
  signIn: ['Sign in', '登录'],
  welcome: ['Welcome to Belfry', '欢迎使用 Belfry'],
  user: ['User name', '用户名'],
  token: ['Admin token', '管理令牌'],
  tokenHelp: [
    'It is in the file admin-token in Belfry’s data folder, unless BELFRY_ADMIN_TOKEN is set.',
    '令牌保存在 Belfry 数据目录的 admin-token 文件中；若设置了 BELFRY_ADMIN_TOKEN，则以该变量为准。',
  ],
  withToken: ['Use the admin token', '使用管理令牌登录'],
  withPassword: ['Use a name and password', '使用用户名和密码登录'],
  firstUser: ['Create the first user', '创建第一个用户'],
  firstUserHelp: [
    'It is an admin. From now on you sign in with it, and can put the token away.',
    '该用户为管理员。此后可用它登录，管理令牌妥善保存即可。',
  ],
  skip: ['Skip for now', '暂时跳过'],
  passwordHelp: ['At least 8 characters.', '至少 8 个字符。'],
  changePassword: ['Change password', '修改密码'],
  currentPassword: ['Current password', '当前密码'],
  newPassword: ['New password', '新密码'],
  passwordChanged: ['Password changed. Your other sessions have ended.', '密码已修改，其他会话均已退出。'],
});
