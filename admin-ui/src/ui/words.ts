import { words } from '@/i18n/words';

export const t = words({
  loading: ['Loading', '加载中'],
  tryAgain: ['Try again', '重试'],
  more: ['Show more', '显示更多'],
  andMore: ['and {count} more', '另有 {count} 个'],
  noMatch: ['Nothing matches', '没有匹配的结果'],
  goBack: ['Go back', '返回'],
  htmlFrame: ['The message as HTML', '消息的 HTML 效果'],
});
