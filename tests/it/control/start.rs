//! Starting, stopping, and the files that a first start makes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Ran;
use crate::support::*;

pub fn unconfigured() -> Builder {
    Belfry::builder().sqlite().env("BELFRY_ADMIN_TOKEN", "").env("BELFRY_SECRET_KEY", "")
}

#[tokio::test]
async fn a_first_start_makes_private_secrets_that_last() {
    let mut belfry = unconfigured().start().await;
    let data = belfry.folder().join("belfry-data");
    for file in ["admin-token", "secret-key", "belfry.db"] {
        assert_eq!(fs::metadata(data.join(file)).unwrap().permissions().mode() & 0o777, 0o600, "{file}");
    }
    let token = fs::read_to_string(data.join("admin-token")).unwrap();
    let admin = belfry.with_token(token.trim());
    admin.get("/v1/apps/default").await.ok();
    let log = belfry.log();
    assert!(!log.contains(token.trim()));
    let mut shell = std::process::Command::new("sh");
    shell.arg("-c").arg(log.lines().find(|line| line.contains("curl ")).unwrap()).env("no_proxy", "*");
    assert!(Ran::with_input(shell, "").await.expect(0).contains("msg_"));
    until("the log channel can go", async || admin.delete("/v1/channels/log").await.status == 204).await;

    belfry.restart().await;
    assert_eq!(admin.get("/v1/channels").await.ok(), json!({"items": [], "next": null}));
}

#[tokio::test]
async fn a_wrong_or_lost_secret_key_stops_the_start() {
    let mut belfry = Belfry::start().await;
    belfry.stop().await;
    for (key, cause) in [
        ("AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=", "not the one that this database was set up with"),
        ("short", "32 bytes in base64"),
        ("", "set BELFRY_SECRET_KEY"),
    ] {
        belfry.env.insert("BELFRY_SECRET_KEY".into(), key.into());
        let output = belfry.try_boot().await.unwrap_err();
        assert!(output.contains(cause), "{output}");
    }
    assert!(!belfry.folder().join("belfry-data/secret-key").exists());
}

#[tokio::test]
async fn one_sqlite_file_takes_one_server() {
    let mut first = Belfry::builder().sqlite().start().await;
    let mut second = first.twin();
    assert!(second.try_boot().await.unwrap_err().contains("another Belfry is using"));
    first.kill();
    second.boot().await;
}

#[tokio::test]
async fn a_mistake_in_the_file_stops_the_start_with_its_line() {
    let mut belfry =
        unconfigured().config("\u{feff}log = \"info\"\r\n[amqp]\r\nprefech = 5\r\n").prepare().await;
    assert!(belfry.try_boot().await.unwrap_err().contains("line 3: unknown field `prefech`"));
}

#[tokio::test]
async fn a_channel_that_the_deny_list_now_forbids_can_still_be_mended() {
    let (mut belfry, receiver) = (Belfry::start().await, Receiver::start().await);
    belfry.webhook("hook", &receiver, json!({})).await;
    belfry.env.insert("BELFRY_OUTBOUND_DENY".into(), "127.0.0.1/32".into());
    belfry.restart().await;
    assert!(belfry.log().contains("deny list"));
    let channel = json!({"provider": {"type": "webhook", "url": receiver.url()}});
    assert!(belfry.put("/v1/channels/other", channel).await.invalid("provider.url").contains("deny list"));
    belfry.put("/v1/channels/hook", json!({"provider": {"type": "log"}})).await.expect(200);
}
