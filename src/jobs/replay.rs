//! Sends a topic's stored messages to one subscription, as new messages.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::run::{MAX_STEP, Run};
use super::{JobError, Jobs};
use crate::catalog::LiveTopic;
use crate::intake::Sender;
use crate::model::search::{visible_content, visible_data};
use crate::model::{
    Delivery, Invalid, Message, MessageId, MessageRequest, Name, Recipient, Recipients, Target, Time,
    first_id_at,
};
use crate::store::Result;
use crate::store::ledger::Prepared;

/// A message can be a mebibyte long.
const MESSAGES_AT_ONCE: usize = 32;
const STEP_BYTES: usize = MAX_STEP << 11;

pub struct Replay<'a> {
    pub topic: &'a Name,
    pub subscription: &'a Name,
    pub since: Time,
    pub until: Option<Time>,
}

impl Replay<'_> {
    /// The topic as it is now, and the subscription's place in it.
    pub fn locate(&self, jobs: &Jobs) -> Result<(Arc<LiveTopic>, usize), Invalid> {
        let topic = jobs.catalog.snapshot().topics.get(self.topic).cloned();
        let topic =
            topic.ok_or_else(|| Invalid::new("topic", format_args!("there is no topic {}", self.topic)))?;
        let index =
            topic.subscriptions.iter().position(|subscription| subscription.name == *self.subscription);
        let missing =
            || Invalid::new("subscription", format_args!("the topic has none called {}", self.subscription));
        Ok((topic, index.ok_or_else(missing)?))
    }

    pub async fn run(&self, run: &mut Run<'_>) -> Result<(), JobError> {
        while run.is_selecting() {
            self.select_page(run).await?;
        }
        while let Some((ids, length)) = run.peek_selected(MessageId).await? {
            let (topic, index) = self.locate(run.jobs)?;
            let (mut copies, mut taken, mut bytes) = (Vec::new(), 0, 0);
            while taken < ids.len() && bytes < STEP_BYTES {
                let needs_recipients = topic.subscriptions[index].to.is_none();
                for original in read_leading(run.jobs, &ids[taken..], needs_recipients).await? {
                    match self.copy(run.jobs, original, &topic).await? {
                        Ok(copy) => {
                            bytes += copy.weight();
                            copies.push(copy);
                        }
                        Err(cause) => run.skip(ids[taken], cause),
                    }
                    taken += 1;
                    if bytes >= STEP_BYTES {
                        break;
                    }
                }
            }
            run.job.progress.done += copies.len() as u64;
            run.advance(taken, length);
            run.send(copies).await?;
        }
        Ok(())
    }

    async fn select_page(&self, run: &mut Run<'_>) -> Result<(), JobError> {
        let (topic, index) = self.locate(run.jobs)?;
        let before = MessageId(run.job.progress.search_below.unwrap_or(i64::MAX));
        let period = (self.since, self.until.unwrap_or(run.job.created_at));
        let mut conn = run.jobs.store.read().await?;
        let (ids, end) = conn.messages_to(&Target::Topic(self.topic.clone()), before, period).await?;
        // Whether content that is gone would match is unknown, so it is selected, and reported when its turn comes.
        let is_wanted = |message: &Message| {
            run.plan.by.apps.as_ref().is_none_or(|apps| apps.contains(&message.app))
                && visible_content(message).is_none_or(|content| {
                    topic
                        .filters
                        .matching(message.event_type.as_deref(), &message.tags, content.data.as_ref())
                        .contains(&index)
                })
        };
        let mut wanted = Vec::new();
        for ids in ids.chunks(MESSAGES_AT_ONCE) {
            let messages = conn.messages(ids.iter().copied()).await?;
            wanted.extend(ids.iter().filter(|id| messages.get(id).is_some_and(is_wanted)).map(|id| id.0));
        }
        drop(conn);
        run.select(wanted, (end.0 > first_id_at(self.since)).then_some(end.0), 1).await
    }

    async fn copy(
        &self,
        jobs: &Jobs,
        (message, deliveries): Original,
        topic: &LiveTopic,
    ) -> Result<Result<Prepared, String>> {
        let Some((content, message)) =
            message.and_then(|message| Some((visible_content(&message)?, message)))
        else {
            return Ok(Err("its content is sensitive or has been removed".into()));
        };
        let recipients = own_recipients(&deliveries, topic);
        let request = MessageRequest {
            topic: Some(self.topic.clone()),
            to: (!recipients.is_empty()).then_some(Recipients(recipients)),
            title: content.title,
            body: content.body,
            format: content.format,
            template: content.template,
            locale: content.locale,
            data: content.data,
            options: content.options,
            event_type: message.event_type,
            tags: message.tags,
            category: message.category,
            ordering_key: message.ordering_key,
            version: message.version,
            ..MessageRequest::default()
        };
        let prepared = jobs
            .intake
            .prepare(&Sender::trusted(message.app), vec![request], Some(self.subscription))
            .await?
            .remove(0);
        Ok(prepared.map_err(|fault| fault.to_string()).and_then(|mut copy| {
            let delivery = &copy.deliveries.first().ok_or("the filter no longer matches it")?.delivery;
            // As a message to the topic, the copy would be replayed in its turn.
            copy.message.target = delivery.target.clone();
            copy.deliveries.iter_mut().for_each(|planned| planned.is_replayed = true);
            Ok(copy)
        }))
    }
}

/// A message, unless it has been removed, with its deliveries.
type Original = (Option<Message>, Vec<Delivery>);

/// As many of the leading `ids` as are small enough to read together, and one at least.
async fn read_leading(jobs: &Jobs, ids: &[MessageId], with_deliveries: bool) -> Result<Vec<Original>> {
    let (mut conn, ids) = (jobs.store.read().await?, &ids[..ids.len().min(MESSAGES_AT_ONCE)]);
    let mut messages = conn.messages(ids.iter().copied()).await?;
    let (mut leading, mut delivery_ids) = (Vec::new(), Vec::new());
    while let Some(id) = ids.get(leading.len()).filter(|_| delivery_ids.len() < MAX_STEP) {
        let message = messages.remove(id);
        delivery_ids.extend(message.iter().filter(|_| with_deliveries).flat_map(Message::delivery_ids));
        leading.push((id, message));
    }
    let mut deliveries: HashMap<_, Vec<_>> = HashMap::new();
    for delivery in conn.deliveries(&delivery_ids).await? {
        deliveries.entry(delivery.message_id).or_default().push(delivery);
    }
    Ok(leading
        .into_iter()
        .map(|(id, message)| (message, deliveries.remove(id).unwrap_or_default()))
        .collect())
}

/// The recipients that a message named itself. They are kept only in the deliveries that went to them.
fn own_recipients(deliveries: &[Delivery], topic: &LiveTopic) -> Vec<Recipient> {
    let takes_them =
        |name: &Name| topic.subscriptions.iter().any(|one| one.name == *name && one.to.is_none());
    let mut seen = HashSet::new();
    deliveries
        .iter()
        .filter(|delivery| delivery.subscription.as_ref().is_some_and(takes_them))
        .map(|delivery| Recipient {
            address: delivery.to.clone().filter(|_| delivery.contact.is_none()),
            contact: delivery.contact.clone(),
            data: visible_data(delivery).and_then(|data| serde_json::from_str(data).ok()),
        })
        .filter(|one| {
            (one.address.is_some() || one.contact.is_some())
                && seen.insert((one.address.clone(), one.contact.clone()))
        })
        .collect()
}
