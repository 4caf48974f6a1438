import type { Schemas } from '@/api/client';
import { phraseFor } from '@/i18n/words';
import { State, type Tone } from '@/ui/values';
import { statuses, waits } from './words';

export const STATUS_TONES: Record<Schemas['Status'], Tone> = {
  pending: 'busy',
  sent: 'good',
  delivered: 'good',
  undelivered: 'bad',
  dead: 'bad',
  expired: 'wary',
  cancelled: 'quiet',
  suppressed: 'quiet',
  digested: 'quiet',
};

export function DeliveryStatus({ status }: { status: Schemas['Status'] }) {
  return <State tone={STATUS_TONES[status]}>{statuses[status]}</State>;
}

export const describeWait = ({ waiting_for }: Schemas['DeliverySummary']) =>
  waiting_for && phraseFor(waits, waiting_for);
