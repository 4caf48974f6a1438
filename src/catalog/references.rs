//! Which other definitions a document names.

use super::{Document, Id, Kind};
use crate::model::{Digest, Name};

/// Each with the field that names it.
#[derive(Default)]
struct References(Vec<(String, Id)>);

impl References {
    fn add<'a>(&mut self, field: impl ToString, kind: Kind, name: impl Into<Option<&'a Name>>) {
        self.0.extend(name.into().map(|name| (field.to_string(), Id::new(kind, name))));
    }
}

fn template_of(digest: &Option<Digest>) -> Option<&Name> {
    digest.as_ref()?.template.as_ref()
}

impl Document {
    pub(super) fn references(&self) -> Vec<(String, Id)> {
        let mut all = References::default();
        match self {
            Self::Channel(_) => {}
            Self::Settings(settings) => all.add("alert_channel", Kind::Channel, &settings.alert_channel),
            Self::Category(category) => {
                all.add("digest.template", Kind::Template, template_of(&category.digest))
            }
            Self::Key(key) => all.add("app", Kind::App, &key.app),
            Self::Route(route) => {
                for (index, member) in route.channels.iter().enumerate() {
                    all.add(format_args!("channels[{index}].channel"), Kind::Channel, &member.channel);
                }
            }
            Self::Template(template) => {
                all.add("category", Kind::Category, &template.category);
                for (index, variant) in template.variants.iter().enumerate() {
                    all.add(format_args!("variants[{index}].channel"), Kind::Channel, &variant.channel);
                }
            }
            Self::Topic(topic) => {
                for (index, subscription) in topic.subscriptions.iter().enumerate() {
                    for (field, kind, name) in [
                        ("channel", Kind::Channel, subscription.channel.as_ref()),
                        ("route", Kind::Route, subscription.route.as_ref()),
                        ("template", Kind::Template, subscription.template.as_ref()),
                        ("digest.template", Kind::Template, template_of(&subscription.digest)),
                    ] {
                        all.add(format_args!("subscriptions[{index}].{field}"), kind, name);
                    }
                }
            }
            Self::App(app) => {
                all.add("status_channel", Kind::Channel, &app.status_channel);
                for (index, grant) in app.targets.iter().enumerate() {
                    let kind = match grant.kind {
                        "route" => Kind::Route,
                        "topic" => Kind::Topic,
                        _ => Kind::Channel,
                    };
                    all.add(format_args!("targets[{index}]"), kind, &grant.name);
                }
            }
            Self::User(user) => {
                for (index, app) in user.apps.iter().flatten().enumerate() {
                    all.add(format_args!("apps[{index}]"), Kind::App, app);
                }
            }
        }
        all.0
    }
}
