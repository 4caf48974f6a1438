//! A MySQL database that one test has to itself.

use sqlx::{AssertSqlSafe, Connection, MySqlConnection};
use url::Url;

pub struct Database {
    server: String,
    name: String,
}

impl Database {
    /// `server` is the URL of any database on it, for a user who may create others.
    pub async fn create(server: &str) -> Self {
        let database =
            Self { server: server.into(), name: format!("belfry_test_{:016x}", fastrand::u64(..)) };
        database.run("CREATE").await.expect("cannot create a test database");
        database
    }

    pub fn url(&self) -> String {
        let mut url = Url::parse(&self.server).unwrap();
        url.set_path(&self.name);
        url.into()
    }

    async fn run(&self, verb: &str) -> sqlx::Result<()> {
        let mut connection = MySqlConnection::connect(&self.server).await?;
        sqlx::raw_sql(AssertSqlSafe(format!("{verb} DATABASE {}", self.name)))
            .execute(&mut connection)
            .await?;
        connection.close().await
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        // The test's own runtime cannot be blocked on from inside.
        let remove = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            if let Ok(Err(error)) =
                runtime.block_on(async { tokio::time::timeout(super::PATIENCE, self.run("DROP")).await })
            {
                eprintln!("cannot drop the database {}: {error}", self.name);
            }
        };
        std::thread::scope(|scope| _ = scope.spawn(remove));
    }
}
