//! Contacts. They stay in the database, since there can be millions.

use std::collections::HashMap;

use jiff::tz::TimeZone;

use super::Catalog;
use crate::model::{Contact, Invalid, Name, require};
use crate::providers::normalize_address;
use crate::store::Result;

impl Catalog {
    /// Those of `names` that exist.
    pub async fn contacts(&self, names: &[Name]) -> Result<HashMap<Name, Contact>> {
        self.contact_reader.read(names).await
    }

    /// Changes it under a lock. Gives the result, or `None` if there is no such contact.
    pub async fn update_contact(
        &self,
        name: &Name,
        update: impl FnOnce(&mut Contact),
    ) -> Result<Option<Contact>> {
        let mut transaction = self.store.write().await?;
        let Some(mut contact) = transaction.lock_contact(name).await? else { return Ok(None) };
        update(&mut contact);
        transaction.put_contacts(&[(name.clone(), contact.clone())]).await?;
        transaction.commit().await?;
        Ok(Some(contact))
    }

    /// False if there was none.
    pub async fn delete_contact(&self, name: &Name) -> Result<bool> {
        let mut transaction = self.store.write().await?;
        let existed = transaction.delete_contact(name).await?;
        transaction.commit().await?;
        Ok(existed)
    }

    /// Also brings its addresses into their one spelling.
    pub fn validate_contact(&self, contact: &mut Contact) -> Result<(), Invalid> {
        let snapshot = self.snapshot.load();
        for (kind, address) in &mut contact.addresses {
            let normal = normalize_address(kind, address, snapshot.settings.default_region.as_deref());
            *address = normal.map_err(|cause| Invalid::new(format_args!("addresses.{kind}"), cause))?;
        }
        let is_tag = |tag: &str| {
            (2..=35).contains(&tag.len())
                && tag.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        require(
            contact.locale.as_deref().is_none_or(is_tag),
            "locale",
            "expected a tag such as en or zh-CN",
        )?;
        match &contact.time_zone {
            Some(zone) => {
                require(TimeZone::get(zone).is_ok(), "time_zone", "expected a name such as Asia/Shanghai")
            }
            None => require(contact.quiet_hours.is_none(), "time_zone", "quiet_hours need one"),
        }?;
        let has_length = contact.quiet_hours.is_none_or(|hours| hours.from != hours.to);
        require(has_length, "quiet_hours.to", "must differ from `from`")?;
        contact.opt_out.sort();
        contact.opt_out.dedup();
        require(contact.opt_out.len() <= 1000, "opt_out", "at most 1000 categories")
    }
}
