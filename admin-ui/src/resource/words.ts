import { words } from '@/i18n/words';

export const t = words({
  deleteTitle: ['Delete {name}?', '删除 {name}？'],
  deleteHelp: ['This cannot be undone.', '此操作无法撤销。'],
  deleted: ['Deleted {name}', '已删除 {name}'],
  discard: ['Discard changes', '放弃修改'],
  stale: [
    'It was changed elsewhere while you were editing. Discard your changes to see the new version.',
    '在你编辑期间，它已被他人修改。放弃修改即可查看最新版本。',
  ],
  taken: ['This name is taken.', '该名称已被占用。'],
  readOnly: ['Only an admin can change this.', '只有管理员可以修改。'],
});
