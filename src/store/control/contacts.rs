//! Contacts, of which there can be millions.

use std::collections::HashMap;

use crate::model::{Contact, Name};
use crate::store::{Conn, Json, OnConflict, Result};
use crate::{sql, values};

/// How many contacts one page of a search looks at.
const SEARCH_WINDOW: i64 = 500_000;

fn search_text(name: &Name, contact: &Contact) -> String {
    let parts: Vec<&str> =
        [&**name].into_iter().chain(contact.addresses.values().map(String::as_str)).collect();
    parts.join("\n").to_lowercase()
}

impl Conn {
    /// As JSON, so that one that cannot be read fails only those who asked for it.
    pub async fn stored_contacts(&mut self, names: &[Name]) -> Result<HashMap<Name, Vec<u8>>> {
        let found = self.all_in(sql!("SELECT name, body FROM contacts WHERE name IN "), names, "").await?;
        Ok(found.into_iter().collect())
    }

    /// Makes an empty one to lock, since a missing row cannot be locked. False if there was one.
    pub async fn reserve_contact(&mut self, name: &Name) -> Result<bool> {
        let row = values![name, "", Json(Contact::default())];
        Ok(self.insert("contacts (name, search, body)", vec![row], OnConflict::Skip).await? > 0)
    }

    pub async fn lock_contact(&mut self, name: &Name) -> Result<Option<Contact>> {
        let sql = sql!("SELECT body FROM contacts WHERE name = ?", name).push(self.dialect().for_update());
        Ok(self.first::<Json<Contact>>(sql).await?.map(|contact| contact.0))
    }

    pub async fn put_contacts(&mut self, contacts: &[(Name, Contact)]) -> Result<()> {
        let rows =
            contacts.iter().map(|(name, contact)| values![name, search_text(name, contact), Json(contact)]);
        let replace = OnConflict::Replace(&["search", "body"]);
        self.insert("contacts (name, search, body)", rows.collect(), replace).await.map(drop)
    }

    pub async fn delete_contact(&mut self, name: &Name) -> Result<bool> {
        Ok(self.execute(sql!("DELETE FROM contacts WHERE name = ?", name)).await? > 0)
    }

    /// By name, those after `after` whose name or an address contains `text`; and where to go on from.
    pub async fn search_contacts(
        &mut self,
        text: Option<&str>,
        after: &str,
        limit: usize,
    ) -> Result<(Vec<(Name, Contact)>, Option<Name>)> {
        let mut sql = sql!("SELECT name, body FROM contacts WHERE name > ?", after);
        let mut window_end = None;
        if let Some(text) = text {
            let last = "SELECT name FROM contacts WHERE name > ? ORDER BY name LIMIT 1 OFFSET ?";
            window_end = self.first::<Name>(sql!(last, after, SEARCH_WINDOW)).await?;
            sql = sql.push(" AND INSTR(search, ?) > 0").bind(text.to_lowercase());
        }
        if let Some(end) = &window_end {
            sql = sql.push(" AND name <= ?").bind(end);
        }
        let mut found: Vec<(Name, Json<Contact>)> =
            self.all(sql.push(" ORDER BY name LIMIT ?").bind(limit + 1)).await?;
        let next = if found.len() > limit { Some(found[limit - 1].0.clone()) } else { window_end };
        found.truncate(limit);
        Ok((found.into_iter().map(|(name, contact)| (name, contact.0)).collect(), next))
    }
}
