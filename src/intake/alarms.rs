//! Sending what the dispatcher has gathered to the alert channel.

use std::time::Duration;

use super::{Intake, Sender};
use crate::dispatch::Alarms;
use crate::model::json::RawJson;
use crate::model::{MessageRequest, Name, Priority};

/// The first alarm goes out within this time. While trouble lasts, the gaps double up to the longest.
const SHORTEST_GAP: Duration = Duration::from_secs(1);
const LONGEST_GAP: Duration = Duration::from_secs(60);

impl Intake {
    pub(super) async fn send_alarms(&self) {
        let mut gap = SHORTEST_GAP;
        loop {
            tokio::time::sleep(gap).await;
            let alarms = self.dispatcher.take_alarms();
            if alarms.is_empty() {
                gap = SHORTEST_GAP;
                continue;
            }
            gap = (gap * 2).min(LONGEST_GAP);
            if let Err(error) = self.send_alarm(&alarms).await {
                tracing::error!(%error, alarm = %alarms, "cannot send an alarm");
            }
        }
    }

    async fn send_alarm(&self, alarms: &Alarms) -> anyhow::Result<()> {
        let settings = self.base.catalog.snapshot().settings.clone();
        let request = MessageRequest {
            channel: settings.alert_channel,
            to: settings.alert_to,
            event_type: Some("belfry.alarm".into()),
            title: Some(alarms.title()),
            body: Some(alarms.to_string()),
            data: Some(RawJson::of(alarms)),
            priority: Some(Priority::High),
            ..MessageRequest::default()
        };
        let mut alarm =
            self.prepare(&Sender::trusted(Name::default_app()), vec![request], None).await?.swap_remove(0)?;
        alarm.deliveries.iter_mut().for_each(|planned| planned.delivery.internal = true);
        self.dispatcher.writer().accept(vec![vec![alarm]]).await?;
        Ok(())
    }
}
