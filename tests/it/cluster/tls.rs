//! TLS and credentials for MySQL, Redis and RabbitMQ.

use url::Url;

use super::rabbit::{Queue, with_id};
use super::*;

const WRONG_PASSWORD: &str = "not-the-password";

fn over_tls(queue: &Queue, change: impl Fn(&mut Url)) -> Builder {
    let url = |name| {
        let mut url = Url::parse(&required_env(name)).unwrap();
        change(&mut url);
        url
    };
    queue
        .consumer(Belfry::builder(), "default")
        .env("BELFRY_REDIS_URL", url("BELFRY_TEST_REDIS_TLS_URL"))
        .env("BELFRY_AMQP_URL", url("BELFRY_TEST_AMQP_TLS_URL"))
}

/// Why Redis and the broker are down, once both are.
async fn errors(belfry: &Client) -> Vec<String> {
    until_dependency(belfry, "redis", false).await;
    until_dependency(belfry, "broker", false).await;
    let dependencies = listed_nodes(belfry).await[0]["dependencies"].take();
    dependencies.as_array().unwrap().iter().filter_map(|one| Some(one["error"].as_str()?.into())).collect()
}

#[tokio::test]
#[ignore = "needs Redis and RabbitMQ with TLS"]
async fn redis_and_the_broker_are_trusted_by_ca_files_or_by_the_system() {
    let (queue, authority) = (Queue::fresh(Default::default()).await, required_env("BELFRY_TEST_CA_FILE"));
    let mut belfry = over_tls(&queue, |_| {}).start().await;
    for error in errors(&belfry).await {
        assert!(error.contains("certificate"), "{error}");
    }
    let unrelated = belfry.folder().join("unrelated.pem").display().to_string();
    std::fs::write(&unrelated, rcgen::generate_simple_self_signed(["other".into()]).unwrap().cert.pem())
        .unwrap();

    for (private, system) in [(&authority, &unrelated), (&unrelated, &authority)] {
        belfry.env.insert("BELFRY_OUTBOUND_CA_FILES".into(), private.clone());
        belfry.env.insert("SSL_CERT_FILE".into(), system.clone());
        belfry.restart().await;
        until_dependency(&belfry, "redis", true).await;
        let body = format!("trusted through {system}");
        queue.publish(json!({"channel": "log", "body": body}), with_id(1)).await;
        until("it arrives", async || belfry.log().contains(&body)).await;
    }
}

#[tokio::test]
#[ignore = "needs Redis and RabbitMQ with TLS"]
async fn a_wrong_password_is_reported_and_not_shown() {
    let queue = Queue::fresh(Default::default()).await;
    let belfry = over_tls(&queue, |url| url.set_password(Some(WRONG_PASSWORD)).unwrap())
        .env("BELFRY_OUTBOUND_CA_FILES", required_env("BELFRY_TEST_CA_FILE"))
        .start()
        .await;
    let errors = errors(&belfry).await;
    assert!(errors[0].contains("WRONGPASS") && errors[1].contains("ACCESS_REFUSED"), "{errors:?}");
    assert!(!(errors.concat() + &belfry.log()).contains(WRONG_PASSWORD));
}

#[tokio::test]
#[ignore = "needs MySQL with TLS"]
async fn mysql_is_trusted_by_its_url_or_by_ca_files() {
    let database = Database::create(&required_env("BELFRY_TEST_MYSQL_TLS_URL")).await;
    let mut belfry = Belfry::builder().env("BELFRY_DATABASE_URL", database.url()).start().await;
    belfry.stop().await;

    let mut url = Url::parse(&database.url()).unwrap();
    url.set_query(Some("ssl-mode=VERIFY_IDENTITY"));
    belfry.env.insert("BELFRY_DATABASE_URL".into(), url.to_string());
    assert!(belfry.try_boot().await.unwrap_err().contains("certificate"));

    belfry.env.insert("BELFRY_OUTBOUND_CA_FILES".into(), required_env("BELFRY_TEST_CA_FILE"));
    belfry.boot().await;
    until_sent(&belfry, &send(&belfry, json!({"channel": "log", "body": "x"})).await).await;
    belfry.stop().await;

    url.set_password(Some(WRONG_PASSWORD)).unwrap();
    belfry.env.insert("BELFRY_DATABASE_URL".into(), url.into());
    let printed = belfry.try_boot().await.unwrap_err();
    assert!(printed.contains("Access denied") && !printed.contains(WRONG_PASSWORD), "{printed}");
}
