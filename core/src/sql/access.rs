//! Confines a connection to reading the public views.

use std::collections::BTreeSet;
use std::sync::mpsc;

use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};

use super::decimal;
use crate::Result;

pub(super) const ONLY_VIEWS: &str = "a query must be one SELECT over the public views";

/// A connection that can only read the views, until this is dropped.
pub(super) struct Confined<'a>(&'a mut Connection);

impl<'a> Confined<'a> {
    pub fn new(connection: &'a mut Connection) -> Result<Self> {
        let confined = Self(connection);
        decimal::install(confined.0)?;
        let allowed = reads_of_the_views(confined.0)?;
        let views: BTreeSet<_> = allowed.iter().map(|(view, ..)| view.clone()).collect();
        confined.0.authorizer(Some(move |context: AuthContext<'_>| {
            let permitted = match context.action {
                AuthAction::Select | AuthAction::Recursive | AuthAction::Function { .. } => true,
                // SQLite names no column where it only counts rows, and by then it has forgotten the view.
                AuthAction::Read { table_name, column_name } => {
                    column_name.is_empty()
                        || views.contains(table_name)
                        || read_of(&context).is_some_and(|read| allowed.contains(&read))
                }
                _ => false,
            };
            if permitted { Authorization::Allow } else { Authorization::Deny }
        }))?;
        Ok(confined)
    }

    pub fn connection(&mut self) -> &mut Connection {
        self.0
    }
}

impl Drop for Confined<'_> {
    fn drop(&mut self) {
        let _ = self.0.authorizer(None::<fn(AuthContext<'_>) -> Authorization>);
        let _ = decimal::uninstall(self.0);
    }
}

/// A view, and a table and column that it reads.
type Read = (String, String, String);

fn read_of(context: &AuthContext<'_>) -> Option<Read> {
    let AuthAction::Read { table_name, column_name } = context.action else { return None };
    Some((context.accessor?.to_ascii_lowercase(), table_name.to_owned(), column_name.to_owned()))
}

/// A view's name alone would prove nothing, since a `WITH` clause can take the same name.
fn reads_of_the_views(connection: &mut Connection) -> Result<BTreeSet<Read>> {
    let queries: Vec<String> = connection
        .prepare("SELECT format('SELECT * FROM \"%w\"', name) FROM main.sqlite_schema WHERE type = 'view'")?
        .query_map([], |row| row.get(0))?
        .collect::<rusqlite::Result<_>>()?;
    let (record, reads) = mpsc::channel();
    connection.authorizer(Some(move |context: AuthContext<'_>| {
        read_of(&context).map(|read| record.send(read));
        Authorization::Allow
    }))?;
    for query in queries {
        connection.prepare(&query)?;
    }
    Ok(reads.try_iter().collect())
}
