import { words } from '@/i18n/words';

export const t = words({
  help: [
    'Content with variables, written once for every channel and language.',
    '带变量的消息内容，一次编写，适用于各渠道和语言。',
  ],
  empty: ['No templates yet.', '还没有模板。'],
  add: ['New template', '新建模板'],
  content: ['Content', '内容'],
  contentHelp: [
    'Jinja syntax. The keys of a message’s data are its variables.',
    '使用 Jinja 语法，消息数据中的键即为变量。',
  ],
  optionsHelp: [
    'JSON, by provider type. Its strings are rendered too.',
    '按服务商类型填写的 JSON，其中的字符串同样会被渲染。',
  ],
  variants: ['Variants', '变体'],
  variantsHelp: [
    'For one locale, provider or channel. What a variant leaves out comes from above.',
    '针对特定语言、服务商或渠道。未填写的部分沿用上方内容。',
  ],
  addVariant: ['Add a variant', '添加变体'],
  newVariant: ['New variant', '新变体'],
  any: ['Any', '不限'],
  delivery: ['For its messages', '消息默认设置'],
  sampleData: ['Sample data', '示例数据'],
  previewAs: ['As sent by', '预览的服务商'],
  orChannel: ['Or by a channel', '或指定渠道'],
  payload: ['What is sent', '实际发送的内容'],
  shortened: ['It was shortened to fit the provider’s limits.', '内容超出服务商限制，已被截短。'],
  revisions: ['Revisions', '修订历史'],
  revisionsHelp: ['A message uses the revision that was current when it was accepted.', '消息使用其受理时的版本。'],
  noRevisions: ['No revisions.', '没有修订记录。'],
  author: ['Author', '作者'],
  open: ['Open', '载入'],
});
