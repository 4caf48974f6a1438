import { words } from './words';

export const common = words({
  save: ['Save', '保存'],
  saved: ['Saved', '已保存'],
  create: ['Create', '创建'],
  close: ['Close', '关闭'],
  add: ['Add', '添加'],
  remove: ['Remove', '移除'],
  delete: ['Delete', '删除'],
  copy: ['Copy', '复制'],
  copied: ['Copied', '已复制'],
  search: ['Search', '搜索'],
  pause: ['Pause', '暂停'],
  resume: ['Resume', '恢复'],
  preview: ['Preview', '预览'],
  advanced: ['More options', '更多选项'],
  yes: ['Yes', '是'],
  none: ['None', '无'],
  default: ['Default', '默认'],
  name: ['Name', '名称'],
  status: ['Status', '状态'],
  time: ['Time', '时间'],
  actions: ['Actions', '操作'],
  channel: ['Channel', '渠道'],
  route: ['Route', '路由'],
  topic: ['Topic', '主题'],
  template: ['Template', '模板'],
  app: ['App', '应用'],
  contact: ['Contact', '联系人'],
  category: ['Category', '类别'],
  subscription: ['Subscription', '订阅'],
  provider: ['Provider', '服务商'],
  password: ['Password', '密码'],
  target: ['Send through', '发送目标'],
  recipient: ['Recipient', '收件人'],
  message: ['Message', '消息'],
  title: ['Title', '标题'],
  body: ['Body', '正文'],
  format: ['Format', '格式'],
  data: ['Data', '数据'],
  options: ['Provider options', '服务商选项'],
  locale: ['Locale', '语言区域'],
  type: ['Event type', '事件类型'],
  tags: ['Tags', '标签'],
  priority: ['Priority', '优先级'],
  ttl: ['Time to live', '有效期'],
  sensitive: ['Sensitive', '敏感内容'],
  reason: ['Reason', '原因'],
  since: ['From', '起始时间'],
  until: ['Until', '截止时间'],
  pending: ['Pending', '待发送'],
  dead: ['Dead', '死信'],
});

/** The pages, by the first part of their address. */
export const titles = words({
  overview: ['Overview', '概览'],
  history: ['History', '历史记录'],
  'dead-letters': ['Dead letters', '死信'],
  jobs: ['Jobs', '任务'],
  send: ['Send', '发送'],
  broadcast: ['Broadcast', '群发'],
  channels: ['Channels', '渠道'],
  routes: ['Routes', '路由'],
  topics: ['Topics', '主题'],
  templates: ['Templates', '模板'],
  contacts: ['Contacts', '联系人'],
  categories: ['Categories', '类别'],
  apps: ['Apps and keys', '应用与密钥'],
  users: ['Users', '用户'],
  audit: ['Audit log', '审计日志'],
  settings: ['Settings', '设置'],
});

export const priorities = words({ high: ['High', '高'], normal: ['Normal', '普通'], low: ['Low', '低'] });

export const formats = words({ text: ['Text', '纯文本'], markdown: ['Markdown', 'Markdown'], html: ['HTML', 'HTML'] });

export const roles = words({
  viewer: ['Viewer', '只读'],
  operator: ['Operator', '操作员'],
  admin: ['Admin', '管理员'],
});

export const outcomes = words({
  accepted: ['Accepted by the provider', '服务商已接受'],
  throttled: ['Throttled by the provider', '被服务商限流'],
  transient: ['Failed, worth another try', '暂时失败，可重试'],
  channel_fault: ['Failed on the channel’s settings', '渠道配置或凭据有误'],
  rejected: ['Rejected by the provider', '被服务商拒绝'],
});
