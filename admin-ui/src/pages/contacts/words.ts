import { words } from '@/i18n/words';

export const t = words({
  help: [
    'People, with their addresses and what they want to get. Search by name or address.',
    '收件人及其地址和接收偏好。可按名称或地址搜索。',
  ],
  empty: [
    'No contacts yet. Add one, import a spreadsheet, or let an app keep them in step.',
    '还没有联系人。可以手动添加、从表格导入，或由应用同步。',
  ],
  add: ['New contact', '新建联系人'],
  addresses: ['Addresses', '地址'],
  addressesHelp: [
    'By kind: email, phone, or a provider type. Each channel uses the kind that it takes.',
    '按类型填写：email、phone 或服务商类型。各渠道使用与之对应的地址。',
  ],
  preferences: ['Preferences', '偏好'],
  timeZone: ['Time zone', '时区'],
  quietHours: ['Quiet hours', '免打扰时段'],
  quietHelp: [
    'Messages wait, unless they are of high priority or required.',
    '此时段内消息会延后，高优先级和必达类别除外。',
  ],
  quietFrom: ['From', '开始'],
  quietTo: ['To', '结束'],
  optOut: ['Opted out of', '已退订'],
  importHelp: [
    'A row adds to what is stored: an empty cell removes nothing, and no opt-out is taken back.',
    '导入只会补充现有资料：空单元格不会删除内容，已有的退订也不会被撤销。',
  ],
  nameColumn: ['Column of names', '联系人名称所在列'],
  columns: ['Other columns', '其他列'],
  columnsHelp: [
    'Columns named like a key (email, phone, locale, time_zone, quiet_hours, opt_out) are used as they are. For any other, add the key and the column’s name.',
    '列名与键（email、phone、locale、time_zone、quiet_hours、opt_out）一致时会自动识别；否则请添加键及对应的列名。',
  ],
});

export const categoryWords = words({
  help: [
    'Kinds of message that a contact can opt out of, with caps and digests.',
    '联系人可退订的消息分类，可设置频次上限和摘要。',
  ],
  empty: ['No categories yet.', '还没有类别。'],
  add: ['New category', '新建类别'],
  rules: ['Rules', '规则'],
  required: ['Required', '必达'],
  requiredHelp: [
    'It passes opt-outs and quiet hours, and carries no unsubscribe link.',
    '不受退订和免打扰限制，也不附带退订链接。',
  ],
  caps: ['Caps', '频次上限'],
  capsHelp: ['Per contact. A message past a cap is suppressed.', '按联系人计算，超出上限的消息将被拦截。'],
  digest: ['Digest', '摘要'],
});
