//! Weeks of history from three nodes, written straight into a store, to check answers against a plain filter.

use std::time::Duration;

use belfry::model::{Delivery, IdSource, Message, Name, Span, Status, Target, Time, WaitingFor};
use belfry::store::history::BlockWriter;
use belfry::store::rows::{INTO_DELIVERIES, INTO_MESSAGES, delivery_row, message_row};
use belfry::store::{OnConflict, Store};
use fastrand::Rng;

use crate::support::json;

pub struct Archive(pub Vec<(Message, Delivery)>);

fn name(text: String) -> Name {
    text.parse().unwrap()
}

/// Mostly 0, and ever more rarely up to `most`.
fn skewed(rng: &mut Rng, most: u32) -> u32 {
    rng.u32(1..).trailing_zeros().min(most)
}

fn message_at(at: Time, rng: &mut Rng) -> Message {
    let target = match skewed(rng, 6) {
        6 => Target::Route(name("r".into())),
        channel => Target::Channel(name(format!("c{channel}"))),
    };
    let content = json!({"body": format!("Word{}.", skewed(rng, 9))}).to_string();
    Message {
        event_type: Some(format!("t{}", skewed(rng, 9))),
        tags: [("k".into(), format!("v{}", skewed(rng, 9)))].into(),
        fan_out: 1 + skewed(rng, 2) as usize,
        ..Message::new(name(format!("a{}", skewed(rng, 7))), target, content.into(), at)
    }
}

fn delivery_of(message: &Message, index: usize, rng: &mut Rng) -> Delivery {
    let at = message.created_at;
    let mut delivery = Delivery::new(message.app.clone(), message.target.clone(), at, Span::MAX.0);
    (delivery.id, delivery.message_id) = (message.id.delivery(index), message.id);
    delivery.channel.get_or_insert_with(|| name("c5".into()));
    delivery.to = Some(format!("u{}@example.com", rng.u32(..200)));
    delivery.contact = (rng.u8(..50) == 0).then(|| name("li".into()));
    let took =
        Duration::from_millis(if rng.u8(..10) == 0 { rng.u64(..400_000_000) } else { rng.u64(..3000) });
    match rng.u8(..40) {
        // Nothing ever takes it out of this wait.
        0 => delivery.wait(WaitingFor::Order, at),
        1 => delivery.end(Status::Dead, Some(format!("cause {}", rng.u8(..2))), at + took),
        _ => delivery.end(Status::Sent, None, at + took),
    }
    delivery
}

impl Archive {
    /// Bursts between `age` ago and now. Each node's last block stays open, as after a crash.
    pub async fn write(store: &Store, age: Span, bursts: u32) -> Self {
        let mut rng = Rng::with_seed(2027);
        let mut nodes = [901, 902, 903].map(|slot| (IdSource::new(slot, 0), BlockWriter::default()));
        let (mut messages, mut records) = (Vec::new(), Vec::new());
        let start = Time::now() - age.0;
        for burst in 0..bursts {
            let mut now = start + age.0 / bursts * burst;
            for _ in 0..rng.u8(1..12) {
                now = now + Duration::from_millis(rng.u64(..1500));
                let (ids, blocks) = &mut nodes[skewed(&mut rng, 2) as usize];
                // A message can wait for its commit, so times do not rise with ids.
                let mut message = message_at(now - Duration::from_millis(rng.u64(..4000)), &mut rng);
                message.id = ids.message(message.fan_out, now);
                for index in 0..message.fan_out {
                    let delivery = delivery_of(&message, index, &mut rng);
                    blocks.note(&message, &delivery, &[]);
                    records.push((message.clone(), delivery));
                }
                messages.push(message_row(&message));
            }
        }

        let mut transaction = store.write().await.unwrap();
        let deliveries = records.iter().map(|(_, delivery)| delivery_row(delivery)).collect();
        transaction.insert(INTO_MESSAGES, messages, OnConflict::Fail).await.unwrap();
        transaction.insert(INTO_DELIVERIES, deliveries, OnConflict::Fail).await.unwrap();
        for (_, blocks) in &mut nodes {
            blocks.save(&mut transaction).await.unwrap();
        }
        transaction.commit().await.unwrap();
        records.sort_by_key(|(_, delivery)| std::cmp::Reverse(delivery.id));
        Self(records)
    }

    /// The ids of those that `filters` should find, newest first.
    pub fn expected(&self, filters: &[(&str, &str)]) -> Vec<String> {
        let passes = |(message, delivery): &&(Message, Delivery)| {
            filters.iter().all(|(key, value)| holds(message, delivery, key, value))
        };
        self.0.iter().filter(passes).map(|(_, delivery)| delivery.id.to_string()).collect()
    }
}

fn holds(message: &Message, delivery: &Delivery, key: &str, value: &str) -> bool {
    let time = || value.parse::<Time>().unwrap();
    match key {
        "limit" => true,
        "status" => delivery.status.as_str() == value,
        "channel" => delivery.channel.as_deref() == Some(value),
        "route" => delivery.target.to_string() == format!("route:{value}"),
        "app" => &*delivery.app == value,
        "to" => delivery.to.as_deref() == Some(value),
        "contact" => delivery.contact.as_deref() == Some(value),
        "reason" => delivery.reason.as_deref() == Some(value),
        "message_id" => message.id.to_string() == value,
        "type" => message.event_type.as_deref() == Some(value),
        "tag" => format!("k:{}", message.tags["k"]) == value,
        "q" => String::from_utf8_lossy(message.content.as_ref().unwrap()).contains(value),
        "since" => delivery.created_at >= time(),
        "until" => delivery.created_at < time(),
        "open_at" => delivery.created_at <= time() && delivery.finished_at.is_none_or(|end| end > time()),
        _ => panic!("unknown filter {key}"),
    }
}
