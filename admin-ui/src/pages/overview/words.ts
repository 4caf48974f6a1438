import { words } from '@/i18n/words';

export const ranges = words({
  '15m': ['15 min', '15 分钟'],
  '1h': ['1 hour', '1 小时'],
  '24h': ['24 hours', '24 小时'],
  '7d': ['7 days', '7 天'],
  '30d': ['30 days', '30 天'],
});

export const t = words({
  range: ['Time range', '时间范围'],
  sent: ['Sent', '已发送'],
  failed: ['Failed attempts', '失败的尝试'],
  backlog: ['Backlog', '积压'],
  latency: ['Latency', '延迟'],
  latencyP99: ['Latency, p99', 'p99 延迟'],
  traffic: ['Traffic per {step}', '每 {step} 的流量'],
  attention: ['Needs attention: {count|channel|channels}', '需要关注：{count} 个渠道'],
  nodes: ['Nodes', '节点'],
  node: ['Node', '节点'],
  noNodes: ['No node has reported yet.', '还没有节点上报状态。'],
  live: ['Live', '在线'],
  leader: ['Leader', '主节点'],
  draining: ['Draining', '正在退出'],
  lapsed: ['Not responding', '无响应'],
  dependencies: ['Dependencies', '依赖服务'],
  down: ['down', '不可用'],
  behind: ['{lag} behind', '滞后 {lag}'],
  version: ['Version', '版本'],
  started: ['Started', '启动时间'],
  start: ['Send your first notification', '发送第一条通知'],
  startHelp: [
    'A channel is one account at a provider: a webhook, a mail server, a chat robot. Add one, then send it a test.',
    '一个渠道对应一个服务商账号，例如 Webhook、邮件服务器或群机器人。添加渠道后即可发送测试消息。',
  ],
  addChannel: ['Add a channel', '添加渠道'],
});

export const dependencies = words({
  database: ['Database', '数据库'],
  redis: ['Redis', 'Redis'],
  broker: ['Broker', '消息队列'],
  elasticsearch: ['Search index', '搜索索引'],
});
