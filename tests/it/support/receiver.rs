//! An HTTP server that records what it gets, and answers as its test says.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::dev::ServerHandle;
use actix_web::http::StatusCode;
use actix_web::web::{self, Bytes, Data};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Value, until};

#[derive(Debug, Clone)]
pub struct Received {
    pub at: Instant,
    pub method: String,
    /// With its query.
    pub path: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Bytes,
}

impl Received {
    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Answer {
    status: StatusCode,
    headers: Vec<(String, String)>,
    body: Bytes,
    delay: Duration,
    hangs: bool,
}

impl Answer {
    pub fn ok() -> Self {
        Self::default()
    }

    pub fn status(status: u16) -> Self {
        Self { status: status.try_into().unwrap(), ..Self::default() }
    }

    /// 200, but not before [`Receiver::release`].
    pub fn hang() -> Self {
        Self { hangs: true, ..Self::default() }
    }

    /// This answer, but not before [`Receiver::release`].
    pub fn held(self) -> Self {
        Self { hangs: true, ..self }
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.into(), value.to_string()));
        self
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

type Script = Box<dyn FnMut(&Received) -> Answer + Send>;

struct State {
    received: Mutex<Vec<Received>>,
    script: Mutex<Script>,
    release: Notify,
}

pub struct Receiver {
    url: String,
    state: Arc<State>,
    server: ServerHandle,
}

impl Receiver {
    /// It answers 200 until it is told otherwise.
    pub async fn start() -> Self {
        let script: Script = Box::new(|_| Answer::ok());
        let state =
            Arc::new(State { received: Mutex::default(), script: script.into(), release: Notify::new() });
        let shared = Data::from(state.clone());
        let app = move || {
            App::new()
                .app_data(shared.clone())
                .app_data(web::PayloadConfig::new(64 << 20))
                .default_service(web::to(receive))
        };
        let server = HttpServer::new(app).workers(1).keep_alive(super::PATIENCE * 2).disable_signals();
        let server = server.bind("127.0.0.1:0").unwrap();
        let (url, running) = (format!("http://{}", server.addrs()[0]), server.run());
        let server = running.handle();
        // On a thread of its own, so that it stops even though the test's runtime ends first.
        std::thread::spawn(|| actix_web::rt::System::new().block_on(running));
        Self { url, state, server }
    }

    /// With no slash at the end.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn answer_with(&self, script: impl FnMut(&Received) -> Answer + Send + 'static) {
        *self.state.script.lock() = Box::new(script);
    }

    pub fn answer(&self, always: Answer) {
        self.answer_with(move |_| always.clone());
    }

    /// These in turn, and 200 after them.
    pub fn answer_next(&self, answers: impl IntoIterator<Item = Answer>) {
        let mut answers = Vec::from_iter(answers).into_iter();
        self.answer_with(move |_| answers.next().unwrap_or_default());
    }

    /// Answers the requests that hang now.
    pub fn release(&self) {
        self.state.release.notify_waiters();
    }

    /// Answers the requests that hang now, and all later ones with 200.
    pub fn open(&self) {
        self.answer(Answer::ok());
        self.release();
    }

    /// The `body` of each envelope, in the order of arrival.
    pub fn bodies(&self) -> Vec<String> {
        self.received().iter().map(|request| super::text(&request.json()["body"])).collect()
    }

    /// How many requests came for the channel that [`Client::webhook`](super::Client::webhook) gave this name.
    pub fn count_for(&self, channel: &str) -> usize {
        self.state.received.lock().iter().filter(|request| request.path[1..] == *channel).count()
    }

    /// In the order of arrival, answered or not.
    pub fn received(&self) -> Vec<Received> {
        self.state.received.lock().clone()
    }

    pub fn count(&self) -> usize {
        self.state.received.lock().len()
    }

    /// All of them, once there are at least `count`.
    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        until(&format!("{count} requests have arrived"), async || self.count() >= count).await;
        self.received()
    }
}

async fn receive(request: HttpRequest, body: Bytes, state: Data<State>) -> HttpResponse {
    let headers = request.headers().iter();
    let headers =
        headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    let (method, path) = (request.method().to_string(), request.uri().to_string());
    let received = Received { at: Instant::now(), method, path, headers: headers.collect(), body };
    let (answer, released) = (state.script.lock()(&received), state.release.notified());
    state.received.lock().push(received);
    if answer.hangs {
        released.await;
    }
    if !answer.delay.is_zero() {
        tokio::time::sleep(answer.delay).await;
    }
    let mut response = HttpResponse::build(answer.status);
    for header in answer.headers {
        response.append_header(header);
    }
    response.body(answer.body)
}

impl Drop for Receiver {
    fn drop(&mut self) {
        // The order to stop is sent at once; the future would only wait for it.
        drop(self.server.stop(false));
    }
}
