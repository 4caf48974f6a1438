//! All SQL, written once for SQLite and MySQL. `dialect` holds the real differences.

mod connection;
pub mod control;
mod dialect;
pub mod history;
pub mod jobs;
mod open;
pub mod rows;
mod sql;
mod value;

pub use connection::{Conn, Store, StoreError};
pub use dialect::{Dialect, OnConflict};
pub use open::{OpenError, StoreLocation};
pub use sql::Sql;
pub use value::{Column, FromRow, Json, Row, Value};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;
