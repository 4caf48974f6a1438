use belfry::model::Span;

use super::archive::Archive;
use super::search::{check_text_search, send_samples};
use super::{find, once, rows_in, send};
use crate::support::{Answer, Belfry, Receiver, Reply, Value, eventually, json, required_env, until};

const URL: &str = "BELFRY_ELASTICSEARCH_URL";

/// A prefix of its own on the real server.
struct Cluster {
    server: String,
    prefix: String,
    http: reqwest::Client,
}

impl Cluster {
    fn new() -> Self {
        Self {
            server: required_env("BELFRY_TEST_ELASTICSEARCH_URL").trim_end_matches('/').into(),
            prefix: format!("test{:016x}", fastrand::u64(..)),
            http: reqwest::Client::builder().no_proxy().build().unwrap(),
        }
    }

    fn url(&self) -> String {
        format!("{}?prefix={}", self.server, self.prefix)
    }

    async fn call(&self, method: &str, path: &str) -> Reply {
        Reply::of(self.http.request(method.parse().unwrap(), format!("{}/{path}", self.server)))
            .await
            .unwrap()
    }

    async fn hits(&self) -> Vec<Value> {
        let reply = self.call("GET", &format!("{}-*/_search?size=1000&sort=id:desc", self.prefix)).await;
        reply.json["hits"]["hits"].as_array().cloned().unwrap_or_default()
    }

    /// The documents, once they are just these and Belfry knows that it is up to date.
    async fn holding(&self, belfry: &Belfry, ids: &[String]) -> Vec<Value> {
        let store = belfry.store().await;
        eventually("the index has caught up", async || {
            let hits = self.hits().await;
            let is_filled =
                rows_in(&store, r#"search_index WHERE INSTR(state, '"refill":null') > 0"#).await == 1;
            (is_filled && hits.iter().map(|hit| hit["_id"].as_str().unwrap()).eq(ids)).then_some(hits)
        })
        .await
    }

    async fn wipe(&self) {
        self.call("DELETE", &format!("_index_template/{}-deliveries", self.prefix)).await.ok();
        for index in self.call("GET", &format!("{}-*", self.prefix)).await.ok().as_object().unwrap().keys() {
            // A running Belfry may get there first.
            let reply = self.call("DELETE", index).await;
            assert!([200, 404].contains(&reply.status), "{}", reply.text);
        }
    }

    async fn finish(self, belfry: Belfry) {
        drop(belfry);
        self.wipe().await;
    }
}

#[tokio::test]
#[ignore = "needs OpenSearch or Elasticsearch"]
async fn text_search_in_the_index() {
    let cluster = Cluster::new();
    let belfry = Belfry::builder().env(URL, cluster.url()).start().await;
    let ids = send_samples(&belfry).await;
    until("the index has them all, five as sent", async || {
        let hits = cluster.hits().await;
        hits.len() == ids.len() && hits.iter().filter(|hit| hit["_source"]["status"] == "sent").count() == 5
    })
    .await;
    check_text_search(&belfry, &ids).await;

    // Only an answer that comes from the index can miss a document that is taken out of it.
    let index = cluster.hits().await[0]["_index"].as_str().unwrap().to_owned();
    cluster.call("DELETE", &format!("{index}/_doc/{}?refresh=true", ids[0])).await.ok();
    until("the index answers", async || find(&belfry, &[("q", "paid")]).await.is_empty()).await;
    cluster.finish(belfry).await;
}

#[tokio::test]
#[ignore = "needs OpenSearch or Elasticsearch"]
async fn the_index_is_filled_by_month_and_refilled_after_a_loss() {
    let (cluster, mut belfry) = (Cluster::new(), Belfry::start().await);
    belfry.put("/v1/settings", json!({"retention": "90d"})).await.ok();
    let archive = Archive::write(&belfry.store().await, Span::days(40), 30).await;
    belfry.env.insert(URL.into(), cluster.url());
    belfry.restart().await;

    let filters = [("q", "Word1"), ("status", "sent"), ("limit", "20")];
    for _ in 0..2 {
        assert_eq!(find(&belfry, &filters).await, archive.expected(&filters));
        let hits = cluster.holding(&belfry, &archive.expected(&[])).await;
        let month = archive.0[0].1.created_at.to_string()[..7].replace('-', ".");
        assert_eq!(hits[0]["_index"], format!("{}-deliveries-{month}", cluster.prefix));
        assert_ne!(hits[0]["_index"], hits.last().unwrap()["_index"]);
        assert_eq!(find(&belfry, &filters).await, archive.expected(&filters));
        cluster.wipe().await;
    }

    let hits = cluster.holding(&belfry, &archive.expected(&[])).await;
    let has_cold_nodes = cluster.call("GET", "_cat/nodeattrs?h=attr,value").await.text.contains(" cold");
    let settings = format!("{}/_settings", hits.last().unwrap()["_index"].as_str().unwrap());
    until("a past month is on cold nodes, if there are any", async || {
        cluster.call("GET", &settings).await.text.contains(r#""temp":"cold""#) == has_cold_nodes
    })
    .await;
    cluster.finish(belfry).await;
}

#[tokio::test]
#[ignore = "needs OpenSearch or Elasticsearch"]
async fn the_index_catches_up_after_an_outage_and_after_a_time_without_it() {
    let (cluster, broken) = (Cluster::new(), Receiver::start().await);
    broken.answer(Answer::status(503));
    let mut belfry = Belfry::builder().env(URL, cluster.url()).start().await;
    let mut ids = send(&belfry, json!({"channel": "log", "body": "x", "delay": "1h"})).await;
    cluster.holding(&belfry, &ids).await;

    for url in [broken.url(), ""] {
        belfry.env.insert(URL.into(), url.into());
        belfry.restart().await;
        ids.splice(..0, send(&belfry, json!({"channel": "log", "body": "x"})).await);
        once(&belfry, &ids[0], "status", "sent").await;
        belfry.env.insert(URL.into(), cluster.url());
        belfry.restart().await;
        assert_eq!(cluster.holding(&belfry, &ids).await[0]["_source"]["status"], "sent");
    }

    belfry.put("/v1/settings", json!({"retention": "1ms"})).await.ok();
    cluster.holding(&belfry, &ids[2..]).await;
    cluster.finish(belfry).await;
}

#[tokio::test]
async fn sql_answers_while_the_index_is_down() {
    let broken = Receiver::start().await;
    broken.answer(Answer::status(503));
    let belfry = Belfry::builder().env(URL, broken.url().replace("//", "//li:hunter%402@")).start().await;
    check_text_search(&belfry, &send_samples(&belfry).await).await;

    assert_eq!(broken.wait_for(1).await[0].headers["authorization"], "Basic bGk6aHVudGVyQDI=");
    until("it is reported", async || belfry.get("/readyz").await.ok().to_string().contains("elasticsearch"))
        .await;
    assert!(!belfry.log().contains("hunter"));
    assert!(rows_in(&belfry.store().await, "changes").await > 0);
}
