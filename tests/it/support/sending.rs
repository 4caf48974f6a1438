//! Sending messages, and following their deliveries.

use super::{Belfry, Client, Receiver, Reply, Value, eventually, json, until};

/// A node whose channel `hook` has this policy, and the receiver behind it.
pub async fn with_hook(policy: Value) -> (Belfry, Receiver) {
    let (belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, policy).await;
    (belfry, receiver)
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string")).into()
}

impl Client {
    pub async fn submit(&self, message: Value) -> Reply {
        self.post("/v1/messages", message).await
    }

    /// Gives the ids of the deliveries that the message makes.
    pub async fn fan_out(&self, message: Value) -> Vec<String> {
        delivery_ids(&self.submit(message).await.expect(202))
    }

    /// Gives the id of the message's only delivery.
    pub async fn send_one(&self, message: Value) -> String {
        let [id] = self.fan_out(message).await.try_into().expect("it makes one delivery");
        id
    }

    /// Sends them as one batch, and gives the ids of all their deliveries.
    pub async fn send_all(&self, messages: impl IntoIterator<Item = Value>) -> Vec<String> {
        let batch = json!({"messages": Vec::from_iter(messages)});
        let answer = self.post("/v1/messages/batch", batch).await.expect(202);
        answer["items"].as_array().unwrap().iter().flat_map(delivery_ids).collect()
    }

    /// Sends `count` copies of a message, whose bodies are their numbers from 0.
    pub async fn send_numbered(&self, count: usize, message: Value) -> Vec<String> {
        let numbered = (0..count).map(|number| {
            let mut message = message.clone();
            message["body"] = number.to_string().into();
            message
        });
        self.send_all(numbered).await
    }

    pub async fn delivery_now(&self, id: &str) -> Value {
        self.get(&format!("/v1/deliveries/{id}")).await.ok()
    }

    /// The delivery, once it waits for `cause`.
    pub async fn waits_for(&self, id: &str, cause: &str) -> Value {
        let waiting = async || {
            let delivery = self.delivery_now(id).await;
            assert_eq!(delivery["status"], "pending", "{delivery}");
            (delivery["waiting_for"] == cause).then_some(delivery)
        };
        eventually(&format!("{id} waits for {cause}"), waiting).await
    }

    /// The delivery, once it has ended, which must be with `status`.
    pub async fn ends_as(&self, id: &str, status: &str) -> Value {
        let ended = async || Some(self.delivery_now(id).await).filter(|found| found["status"] != "pending");
        let delivery = eventually(&format!("{id} is {status}"), ended).await;
        assert_eq!(delivery["status"], status, "{delivery}");
        delivery
    }

    /// `action` is `retry` or `cancel`.
    pub async fn act_on(&self, delivery: &str, action: &str) -> Reply {
        self.post(&format!("/v1/deliveries/{delivery}/{action}"), json!({})).await
    }

    /// `action` is `pause` or `resume`.
    pub async fn switch(&self, channel: &str, action: &str) {
        self.post(&format!("/v1/channels/{channel}/{action}"), json!({})).await.ok();
    }

    pub async fn status_of(&self, channel: &str) -> Value {
        self.get(&format!("/v1/channels/{channel}/status")).await.ok()
    }

    pub async fn health_becomes(&self, channel: &str, health: &str) {
        let has_it = async || self.status_of(channel).await["health"] == health;
        until(&format!("{channel} is {health}"), has_it).await;
    }

    /// Up to 1,000 deliveries that match a history query, newest first.
    pub async fn deliveries_where(&self, query: &str) -> Vec<Value> {
        let mut page = self.get(&format!("/v1/deliveries?limit=1000&{query}")).await.ok();
        serde_json::from_value(page["items"].take()).unwrap()
    }

    /// Waits until no delivery is pending.
    pub async fn all_ended(&self) {
        let finds_none = async || {
            self.get("/v1/deliveries?status=pending&limit=1").await.ok() == json!({"items": [], "next": null})
        };
        // Twice, since an end during one search can make a follow-up that it has not seen.
        until("no delivery is pending", async || finds_none().await && finds_none().await).await;
    }
}

fn delivery_ids(answer: &Value) -> Vec<String> {
    answer["deliveries"].as_array().unwrap().iter().map(|delivery| text(&delivery["id"])).collect()
}
