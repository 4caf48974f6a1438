import { Text, Timeline } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { common, outcomes } from '@/i18n/common';
import { formatMillis } from '@/i18n/format';
import { CodeBlock } from '@/ui/content';
import { Disclosure } from '@/ui/Page';
import { type Tone, tones, When } from '@/ui/values';
import { STATUS_TONES } from './status';
import { events, statuses } from './words';

function headline({ kind, outcome }: Schemas['TimelineEntry'], status: Schemas['Status']): [string, Tone] {
  if (kind === 'finished') return [statuses[status], STATUS_TONES[status]];
  if (kind === 'attempt' && outcome) return [outcomes[outcome], outcome === 'accepted' ? 'good' : 'wary'];
  return [events[kind], 'quiet'];
}

export function DeliveryTimeline({
  delivery: { timeline, attempts, status },
}: {
  delivery: Schemas['DeliveryDetail'];
}) {
  const attemptEntries = timeline.filter(({ kind }) => kind === 'attempt');
  return (
    <Timeline bulletSize={11} lineWidth={1}>
      {timeline.map((entry) => {
        const [title, tone] = headline(entry, status);
        const attempt = attempts[attemptEntries.indexOf(entry)];
        const notes = [entry.channel, attempt?.duration_ms && formatMillis(attempt.duration_ms)].filter(Boolean);
        return (
          <Timeline.Item
            key={`${entry.at} ${entry.kind} ${entry.channel}`}
            title={title}
            mt={entry === timeline[0] ? 0 : 'sm'}
            styles={{ itemBullet: { background: tones[tone], border: 0 } }}
          >
            <Text size="xs" c="dimmed">
              <When time={entry.at} />
              {notes.map((note) => ` · ${note}`)}
            </Text>
            <Text className="prose">{entry.detail ?? entry.code}</Text>
            {attempt?.reply && (
              <Disclosure
                label={
                  <Text span size="xs">
                    {common.reply}
                  </Text>
                }
              >
                <CodeBlock text={attempt.reply} />
              </Disclosure>
            )}
          </Timeline.Item>
        );
      })}
    </Timeline>
  );
}
