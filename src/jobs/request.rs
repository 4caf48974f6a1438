//! A job as a caller asks for it, and what each kind needs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::JobKind;
use crate::history::Filter;
use crate::model::{Invalid, MessageRequest, Name, RateLimit, Span, Status, Time, UploadId, require};
use crate::providers::MASK;

/// What has been sent before is never sent again all at once.
const DEFAULT_PACE: RateLimit = RateLimit { count: 100, per: Span::secs(1) };

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRequest {
    pub kind: JobKind,
    /// Counts what would be done, at once and unpaced, and changes nothing.
    #[serde(default)]
    pub dry_run: bool,
    /// Items per period. Left out, 100 a second for `redrive` and `replay`, and no limit otherwise.
    pub rate_limit: Option<RateLimit>,
    pub start_at: Option<Time>,
    /// `redrive` and `cancel`: which deliveries. The status is `dead` or `pending` unless it is given.
    pub filter: Option<Filter>,
    /// `replay`: this topic's stored messages go to its `subscription`.
    pub topic: Option<Name>,
    pub subscription: Option<Name>,
    /// `replay`: those accepted at or after this time.
    pub since: Option<Time>,
    /// `replay`: those accepted before this time. Left out, before the job was made.
    pub until: Option<Time>,
    /// `broadcast` and `import`: the rows.
    pub upload: Option<UploadId>,
    /// `broadcast`: the column of addresses.
    pub to_column: Option<String>,
    /// `import`, and `broadcast` in place of `to_column`: the column of contacts' names.
    pub contact_column: Option<String>,
    /// `import`: the column for each part of a contact whose column is not named after it.
    pub columns: Option<BTreeMap<String, String>>,
    /// `broadcast`: a message without `to`. Each row is laid over its `data`.
    pub message: Option<MessageRequest>,
    /// `erase`: whom, as a contact or as an address in `to`.
    pub contact: Option<Name>,
    pub to: Option<String>,
}

/// A request with all that its kind needs.
pub(super) enum Task<'a> {
    Redrive(Filter),
    Cancel(Filter),
    Replay(super::replay::Replay<'a>),
    Broadcast(super::broadcast::Broadcast<'a>),
    Import(super::import::Import<'a>),
    Erase(super::erase::Person<'a>),
}

fn needed<'a, T>(value: &'a Option<T>, field: &str) -> Result<&'a T, Invalid> {
    value.as_ref().ok_or_else(|| Invalid::new(field, "this kind of job needs it"))
}

impl JobRequest {
    pub(super) fn cancelling(filter: Filter) -> Self {
        let json = serde_json::json!({ "kind": JobKind::Cancel, "filter": filter });
        serde_json::from_value(json).expect("a filter reads back as it was written")
    }

    pub(super) fn pace(&self) -> Option<RateLimit> {
        let default = matches!(self.kind, JobKind::Redrive | JobKind::Replay).then_some(DEFAULT_PACE);
        self.rate_limit.or(default).filter(|_| !self.dry_run)
    }

    pub(super) fn task(&self) -> Result<Task<'_>, Invalid> {
        self.refuse_fields_of_other_kinds()?;
        self.rate_limit
            .iter()
            .try_for_each(RateLimit::validate)
            .map_err(|fault| fault.under("rate_limit"))?;
        Ok(match self.kind {
            JobKind::Redrive => {
                let filter = self.filter_or(Status::Dead)?;
                require(
                    filter.status != Some(Status::Pending),
                    "filter.status",
                    "only what has ended can be sent again",
                )?;
                Task::Redrive(filter)
            }
            JobKind::Cancel => {
                let filter = self.filter_or(Status::Pending)?;
                require(
                    filter.status == Some(Status::Pending),
                    "filter.status",
                    "only what is pending can be cancelled",
                )?;
                Task::Cancel(filter)
            }
            JobKind::Replay => {
                let since = *needed(&self.since, "since")?;
                require(self.until.is_none_or(|until| since < until), "until", "must be after since")?;
                let (topic, subscription) =
                    (needed(&self.topic, "topic")?, needed(&self.subscription, "subscription")?);
                Task::Replay(super::replay::Replay { topic, subscription, since, until: self.until })
            }
            JobKind::Broadcast => {
                let (upload, message) = (*needed(&self.upload, "upload")?, needed(&self.message, "message")?);
                let (column, names_contacts) = match (&self.to_column, &self.contact_column) {
                    (Some(column), None) => (column, false),
                    (None, Some(column)) => (column, true),
                    _ => return Err(Invalid::new("to_column", "give either to_column or contact_column")),
                };
                check_broadcast_message(message).map_err(|fault| fault.under("message"))?;
                Task::Broadcast(super::broadcast::Broadcast { upload, column, names_contacts, message })
            }
            JobKind::Import => Task::Import(super::import::Import {
                upload: *needed(&self.upload, "upload")?,
                column: needed(&self.contact_column, "contact_column")?,
                columns: self.columns.as_ref(),
            }),
            JobKind::Erase => Task::Erase(match (&self.contact, self.to.as_deref().map(str::trim)) {
                (Some(name), None) => super::erase::Person::Contact(name),
                (None, Some(address)) if !address.is_empty() => super::erase::Person::Address(address),
                _ => return Err(Invalid::new("contact", "give either contact or to")),
            }),
        })
    }

    /// The filter is never implied, so that nobody takes everything by leaving it out.
    fn filter_or(&self, status: Status) -> Result<Filter, Invalid> {
        let filter = self
            .filter
            .as_ref()
            .ok_or_else(|| Invalid::new("filter", "this kind of job needs it; {} takes all"))?;
        Ok(Filter { status: filter.status.or(Some(status)), ..filter.clone() })
    }

    fn refuse_fields_of_other_kinds(&self) -> Result<(), Invalid> {
        let own: &[&str] = match self.kind {
            JobKind::Redrive | JobKind::Cancel => &["filter"],
            JobKind::Replay => &["topic", "subscription", "since", "until"],
            JobKind::Broadcast => &["upload", "to_column", "contact_column", "message"],
            JobKind::Import => &["upload", "contact_column", "columns"],
            JobKind::Erase => &["contact", "to"],
        };
        let is_allowed = |field: &str| {
            own.contains(&field) || ["kind", "dry_run", "rate_limit", "start_at"].contains(&field)
        };
        let cause = format!("not a field of {}, which takes {}", self.kind.as_str(), own.join(", "));
        self.shown().keys().try_for_each(|field| require(is_allowed(field), field, &cause))
    }

    /// The fields that were given, less what names a person or is sensitive. This outlives the job.
    pub(super) fn shown(&self) -> serde_json::Map<String, Value> {
        let without_data = self.message.clone().map(|message| MessageRequest { data: None, ..message });
        let request = Self { message: without_data, rate_limit: self.pace(), ..self.clone() };
        let mut json = serde_json::to_value(request).unwrap_or_default();
        let mut hidden = vec!["/contact", "/to", "/filter/contact", "/filter/to", "/filter/q"];
        if self.message.as_ref().is_some_and(|message| message.sensitive) {
            hidden.extend(["/message/title", "/message/body", "/message/options"]);
        }
        for path in hidden {
            if let Some(value) = json.pointer_mut(path).filter(|value| !value.is_null()) {
                *value = MASK.into();
            }
        }
        json.as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
            .map(|(field, value)| (field.clone(), value.clone()))
            .collect()
    }
}

fn check_broadcast_message(message: &MessageRequest) -> Result<(), Invalid> {
    require(message.topic.is_none(), "topic", "a broadcast goes to a channel or a route")?;
    require(message.to.is_none(), "to", "the recipients come from the upload")?;
    require(message.send_at.is_none(), "send_at", "schedule the job with start_at instead")?;
    require(message.delay.is_none(), "delay", "schedule the job with start_at instead")?;
    require(message.idempotency_key.is_none(), "idempotency_key", "a job does no row twice by itself")?;
    require(message.dedup_key.is_none(), "dedup_key", "a job does no row twice by itself")?;
    let is_object = message.data.as_ref().is_none_or(|data| data.get().starts_with('{'));
    require(is_object, "data", "expected an object, over which each row is laid")
}
