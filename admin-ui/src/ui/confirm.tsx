import { Text } from '@mantine/core';
import { modals } from '@mantine/modals';
import { t } from './words';

export function confirm(question: { title: string; help: string; action: string }, onConfirm: () => void) {
  modals.openConfirmModal({
    title: question.title,
    children: <Text>{question.help}</Text>,
    labels: { confirm: question.action, cancel: t.goBack },
    confirmProps: { color: 'red.9' },
    onConfirm,
  });
}
