import { words } from '@/i18n/words';

export const t = words({
  monitor: ['Monitor', '监控'],
  compose: ['Compose', '撰写'],
  configure: ['Configure', '配置'],
  audience: ['Audience', '受众'],
  manage: ['Manage', '管理'],
  menu: ['Menu', '菜单'],
  skip: ['Skip to the content', '跳到正文'],
  language: ['Language', '语言'],
  toDark: ['Dark theme', '深色主题'],
  toLight: ['Light theme', '浅色主题'],
  reference: ['API reference', 'API 文档'],
  signOut: ['Sign out', '退出登录'],
  notFound: ['Page not found', '页面不存在'],
  notFoundHelp: ['There is no such page, or your role does not reach it.', '该页面不存在，或你的角色无权访问。'],
  crashed: ['This page could not be shown', '无法显示此页面'],
  reload: ['Reload', '重新加载'],
});
