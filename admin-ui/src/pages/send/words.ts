import { words } from '@/i18n/words';

export const t = words({
  help: ['A real message, as an app would send it.', '像应用一样发送一条真实的消息。'],
  send: ['Send', '发送'],
  templateHelp: ['In place of a title and a body.', '用于代替标题和正文。'],
  dataHelp: ['Any JSON. It fills the template, and is passed on.', '任意 JSON，用于填充模板并随消息传递。'],
  optionsHelp: ['JSON, by provider type.', '按服务商类型填写的 JSON。'],
  sendAt: ['Send at', '定时发送'],
  idempotencyKey: ['Idempotency key', '幂等键'],
  dedupKey: ['Dedup key', '去重键'],
  curl: ['The same with curl', '等效的 curl 命令'],
  duplicate: ['A duplicate, so nothing new was sent', '重复消息，未再次发送'],
  noDeliveries: [
    'No subscription matched. The message is stored for replay.',
    '没有匹配的订阅。消息已保存，可供回放。',
  ],
  broadcastHelp: [
    'One message for each row of a spreadsheet. Its columns fill the template.',
    '按表格逐行发送消息，各列的值用于填充模板。',
  ],
  toColumn: ['Recipient column', '收件人所在列'],
  holds: ['It holds', '该列内容'],
  addresses: ['Addresses', '地址'],
  contacts: ['Names of contacts', '联系人名称'],
  schedule: ['Schedule', '排期'],
});
