//! The calls to the cluster. Indexes are named by their month here.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use elasticsearch::auth::Credentials;
use elasticsearch::cert::{Certificate, CertificateValidation};
use elasticsearch::http::response::Response;
use elasticsearch::http::transport::{SingleNodeConnectionPool, TransportBuilder};
use elasticsearch::indices::{
    IndicesCreateParts, IndicesDeleteParts, IndicesGetSettingsParts, IndicesPutIndexTemplateParts,
    IndicesPutSettingsParts, IndicesRefreshParts,
};
use elasticsearch::nodes::NodesInfoParts;
use elasticsearch::{BulkParts, Elasticsearch, SearchParts};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::Url;

use super::state::Indexes;
use crate::model::DeliveryId;
use crate::store::read_ca_files;

const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// A person may be waiting, and SQL can answer instead.
const READ_TIMEOUT: Duration = Duration::from_secs(2);

/// Its text holds neither credentials nor content.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct IndexError(String);

impl From<elasticsearch::Error> for IndexError {
    fn from(error: elasticsearch::Error) -> Self {
        Self(anyhow::Error::from(error).root_cause().to_string())
    }
}

pub struct Client {
    api: Elasticsearch,
    /// What the names of the indexes start with.
    stem: String,
}

impl Client {
    pub fn new(url: &str, ca_files: &[PathBuf]) -> anyhow::Result<Self> {
        let mut url = Url::parse(url)?;
        ensure!(matches!(url.scheme(), "http" | "https"), "expected http:// or https://");
        let stem = format!("{}-deliveries", prefix_of(&url)?);
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login =
            url.password().map(|password| Credentials::Basic(decoded(url.username()), decoded(password)));
        ensure!(login.is_some() || url.username().is_empty(), "a user needs a password");
        url.set_query(None);
        url.set_password(None).and(url.set_username("")).ok().context("expected a host")?;

        let mut transport =
            TransportBuilder::new(SingleNodeConnectionPool::new(url)).timeout(WRITE_TIMEOUT).disable_proxy();
        if let Some(login) = login {
            transport = transport.auth(login);
        }
        if let Some(pem) = read_ca_files(ca_files)? {
            let authorities = Certificate::from_pem(pem.as_bytes())?;
            transport = transport.cert_validation(CertificateValidation::Full(authorities));
        }
        Ok(Self { api: Elasticsearch::new(transport.build()?), stem })
    }

    pub fn index_name(&self, month: &str) -> String {
        format!("{}-{month}", self.stem)
    }

    fn pattern(&self) -> String {
        self.index_name("2*")
    }

    pub async fn indexes(&self) -> Result<Indexes, IndexError> {
        let (indices, pattern) = (self.api.indices(), self.pattern());
        let parts = IndicesGetSettingsParts::IndexName(&[&pattern], &["index.uuid"]);
        let all: BTreeMap<String, Value> =
            read(indices.get_settings(parts).request_timeout(READ_TIMEOUT).send().await?).await?;
        let start = self.index_name("");
        let ours = all.iter().filter_map(|(name, index)| {
            let month = name.strip_prefix(&start).filter(|month| is_month(month))?;
            Some((month.into(), index["settings"]["index"]["uuid"].as_str()?.into()))
        });
        Ok(ours.collect())
    }

    /// Gives the new index's UUID.
    pub async fn create_index(&self, month: &str, template: Value) -> Result<String, IndexError> {
        let indices = self.api.indices();
        let body = json!({ "index_patterns": [self.pattern()], "priority": 200, "template": template });
        let parts = IndicesPutIndexTemplateParts::Name(&self.stem);
        done(indices.put_index_template(parts).body(body).send().await?).await?;
        done(indices.create(IndicesCreateParts::Index(&self.index_name(month))).send().await?).await?;
        self.indexes().await?.remove(month).ok_or_else(|| IndexError("a new index vanished".into()))
    }

    pub async fn delete_index(&self, month: &str) -> Result<(), IndexError> {
        let (indices, name) = (self.api.indices(), self.index_name(month));
        done(indices.delete(IndicesDeleteParts::Index(&[&name])).ignore_unavailable(true).send().await?).await
    }

    pub async fn refresh(&self) -> Result<(), IndexError> {
        done(self.api.indices().refresh(IndicesRefreshParts::Index(&[&self.pattern()])).send().await?).await
    }

    pub async fn nodes(&self) -> Result<Value, IndexError> {
        let wanted = ["nodes.*.attributes", "nodes.*.roles"];
        read(self.api.nodes().info(NodesInfoParts::Metric(&["os"])).filter_path(&wanted).send().await?).await
    }

    pub async fn change_settings(&self, month: &str, settings: Value) -> Result<(), IndexError> {
        let (indices, name) = (self.api.indices(), self.index_name(month));
        done(indices.put_settings(IndicesPutSettingsParts::Index(&[&name])).body(settings).send().await?)
            .await
    }

    /// Fails if any item is worth sending again. Versions make it safe to repeat the others.
    pub async fn bulk(&self, body: Vec<u8>) -> Result<(), IndexError> {
        if body.is_empty() {
            return Ok(());
        }
        let request = self.api.bulk(BulkParts::None).filter_path(&["items.*.error.type"]).body(vec![body]);
        read::<BulkReply>(request.send().await?).await?.check()
    }

    pub async fn search(&self, months: &[String], request: &Value) -> Result<Vec<DeliveryId>, IndexError> {
        let names: Vec<_> = months.iter().map(|month| self.index_name(month)).collect();
        let indexes: Vec<_> = names.iter().map(String::as_str).collect();
        let search = self.api.search(SearchParts::Index(&indexes)).allow_partial_search_results(false);
        let reply: Value = read(search.request_timeout(READ_TIMEOUT).body(request).send().await?).await?;
        let hits = reply["hits"]["hits"]
            .as_array()
            .ok_or_else(|| IndexError("a search gave no list of hits".into()))?;
        Ok(hits.iter().filter_map(|hit| hit["sort"][0].as_i64().map(DeliveryId)).collect())
    }
}

fn prefix_of(url: &Url) -> anyhow::Result<String> {
    let mut prefix = String::from("belfry");
    for (key, value) in url.query_pairs() {
        if key != "prefix" {
            bail!("the only parameter is `prefix`");
        }
        prefix = value.into_owned();
    }
    let is_plain = prefix.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    let starts_well = prefix.starts_with(|c: char| c.is_ascii_alphanumeric());
    ensure!(
        is_plain && starts_well && prefix.len() <= 64,
        "prefix: up to 64 lower-case letters, digits, - and _"
    );
    Ok(prefix)
}

fn is_month(text: &str) -> bool {
    text.len() == 7
        && text.bytes().enumerate().all(|(index, b)| if index == 4 { b == b'.' } else { b.is_ascii_digit() })
}

async fn read<T: DeserializeOwned>(response: Response) -> Result<T, IndexError> {
    let status = response.status_code();
    if status.is_success() {
        return Ok(response.json().await?);
    }
    let reply: Value = response.json().await.unwrap_or_default();
    let cause = reply["error"]["type"].as_str().map(|kind| format!(": {kind:.100}")).unwrap_or_default();
    Err(IndexError(format!("the server answered {status}{cause}")))
}

async fn done(response: Response) -> Result<(), IndexError> {
    read::<serde::de::IgnoredAny>(response).await.map(drop)
}

/// Only the items that failed.
#[derive(Deserialize)]
struct BulkReply {
    #[serde(default)]
    items: Vec<BTreeMap<String, Value>>,
}

impl BulkReply {
    fn check(&self) -> Result<(), IndexError> {
        for item in self.items.iter().flat_map(BTreeMap::values) {
            match item["error"]["type"].as_str() {
                // The index has this version already, or a later one.
                None | Some("version_conflict_engine_exception") => {}
                Some(
                    kind @ ("mapper_parsing_exception"
                    | "document_parsing_exception"
                    | "illegal_argument_exception"),
                ) => {
                    tracing::warn!(
                        cause = kind,
                        "the search index refused a delivery, which text search will miss"
                    );
                }
                Some(kind) => return Err(IndexError(format!("a write failed: {kind:.100}"))),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_document_is_passed_over_and_a_busy_cluster_is_not() {
        let check = |kind: &str| {
            let reply = json!({ "items": [{ "delete": {} }, { "index": { "error": { "type": kind } } }] });
            serde_json::from_value::<BulkReply>(reply).unwrap().check().is_ok()
        };
        assert!(check("version_conflict_engine_exception") && check("mapper_parsing_exception"));
        assert!(!check("es_rejected_execution_exception") && !check("cluster_block_exception"));
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for url in [
            "ftp://u:hunter2@h",
            "http://u:hunter2@h?prefix=*",
            "http://u:hunter2@h?x=1",
            "http://hunter2@h",
            "hunter2",
        ] {
            let error = format!("{:#}", Client::new(url, &[]).err().expect(url));
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
