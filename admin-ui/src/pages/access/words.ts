import { words } from '@/i18n/words';

export const appWords = words({
  help: [
    'The services that call Belfry, each with its keys and what it may use.',
    '调用 Belfry 的服务，各有自己的密钥和授权范围。',
  ],
  empty: ['No apps yet.', '还没有应用。'],
  add: ['New app', '新建应用'],
  permissions: ['Permissions', '权限'],
  targets: ['May use', '授权目标'],
  targetsHelp: [
    'With none, it can send nothing. receive: lets it consume a pull channel.',
    '未授权则无法发送。receive: 表示可消费拉取渠道。',
  ],
  maxPriority: ['Highest priority', '最高优先级'],
  contacts: ['Read, write and send to contacts', '可读写联系人并向其发送'],
  metrics: ['Read /metrics', '可读取 /metrics'],
  intake: ['Intake', '受理'],
  limits: ['Rate limits', '限速'],
  limitsHelp: ['On messages taken in. Past them the answer is 429.', '限制受理的消息数，超出则返回 429。'],
  statusChannel: ['Status channel', '状态回调渠道'],
  statusChannelHelp: ['It is told how each delivery ended.', '每条投递结束时都会通知该渠道。'],
});

export const keyWords = words({
  keys: ['Keys', '密钥'],
  empty: ['No keys yet.', '还没有密钥。'],
  add: ['New key', '新建密钥'],
  label: ['What it is for', '用途'],
  key: ['Key', '密钥'],
  lastUsed: ['Last used', '最近使用'],
  never: ['Never', '从未使用'],
  shownOnce: ['Copy it now. It is never shown again.', '请立即复制，关闭后将无法再次查看。'],
  revoke: ['Revoke', '吊销'],
  revokeTitle: ['Revoke {name}?', '吊销 {name}？'],
  revokeHelp: ['Whatever still uses this key is refused from then on.', '仍在使用该密钥的服务将无法再访问。'],
});

export const userWords = words({
  help: ['The people who sign in here.', '可以登录管理界面的人员。'],
  empty: ['No users yet.', '还没有用户。'],
  add: ['New user', '新建用户'],
  access: ['Access', '访问权限'],
  role: ['Role', '角色'],
  sees: ['Sees', '可见应用'],
  allApps: ['All apps', '全部应用'],
  scoped: ['Limit to some apps', '仅限部分应用'],
  passwordHelp: [
    'At least 8 characters. Changing it ends the user’s sessions.',
    '至少 8 个字符。修改后该用户的会话将全部退出。',
  ],
});

export const roleHelp = words({
  viewer: ['Reads configuration and history.', '可查看配置和历史记录。'],
  operator: ['Also sends, retries, cancels and pauses.', '还可发送、重试、取消和暂停。'],
  admin: ['Also changes configuration, keys and users.', '还可修改配置、密钥和用户。'],
});

export const auditWords = words({
  help: ['Who changed what, and when. It holds no secrets.', '记录谁在何时做了什么，不含任何机密。'],
  empty: ['Nothing has been done yet.', '还没有任何记录。'],
  actor: ['Who', '操作者'],
  action: ['Action', '动作'],
  subject: ['Subject', '对象'],
  detail: ['Detail', '详情'],
});
