import { words } from '@/i18n/words';

export const t = words({
  help: ['An app publishes once, and subscriptions decide who hears of it.', '应用只需发布一次，由订阅决定通知谁。'],
  empty: ['No topics yet.', '还没有主题。'],
  add: ['New topic', '新建主题'],
  subscriptions: ['Subscriptions', '订阅'],
  subscriptionsHelp: [
    'Each that matches gets its own delivery, and fails and retries alone.',
    '每个匹配的订阅各有一条投递，失败与重试互不影响。',
  ],
  addSubscription: ['Add a subscription', '添加订阅'],
  newSubscription: ['New subscription', '新订阅'],
  toHelp: ['Left empty, the message’s own.', '留空则使用消息自带的收件人。'],
  templateHelp: ['In place of the message’s own content.', '用于代替消息自带的内容。'],
  filter: ['Filter', '过滤条件'],
  filterHelp: [
    'An EventBridge pattern over type, tags and data. Left empty, everything matches.',
    '针对 type、tags 和 data 的 EventBridge 事件模式。留空则全部匹配。',
  ],
  trial: ['Try an event', '试一试'],
  trialHelp: [
    'Against the subscriptions as you have edited them. Nothing is sent.',
    '按当前编辑中的订阅进行匹配，不会实际发送。',
  ],
  matches: ['Matches {count} of {total}', '{total} 个订阅中有 {count} 个匹配'],
});
