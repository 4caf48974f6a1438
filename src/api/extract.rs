//! A request's body, query and path, within limits and with errors that name the field.

use std::future::{Ready, ready};
use std::time::Duration;

use actix_web::dev::Payload;
use actix_web::http::{Method, StatusCode, header};
use actix_web::{FromRequest, HttpRequest};
use bytes::{Bytes, BytesMut};
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::{ApiError, ApiResult};
use crate::model::{Invalid, MAX_MESSAGE_BYTES, json};

/// A body may pause for this long, and fall this far behind the slowest rate.
const PATIENCE: Duration = Duration::from_secs(10);
const SLOWEST_BYTES_PER_SECOND: f64 = 16_384.0;

/// A body as it arrives, refused once it is past its limit or its client stalls.
pub struct Chunks {
    payload: Payload,
    limit: usize,
    received: usize,
    time_left: Duration,
}

impl Chunks {
    pub fn new(request: &HttpRequest, payload: Payload, limit: usize) -> ApiResult<Self> {
        let headers = request.headers();
        if headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body uncompressed"));
        }
        let chunks = Self { payload, limit, received: 0, time_left: PATIENCE };
        let declared =
            headers.get(header::CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        chunks.check_size(declared.unwrap_or(0))?;
        Ok(chunks)
    }

    fn check_size(&self, size: usize) -> ApiResult<()> {
        if size > self.limit {
            return Err(ApiError::too_large(format_args!(
                "the body is over the limit of {} bytes",
                self.limit
            )));
        }
        Ok(())
    }

    pub async fn next(&mut self) -> ApiResult<Option<Bytes>> {
        let deadline = Instant::now() + self.time_left;
        let arrived = timeout_at(deadline, self.payload.next()).await;
        let stalled = |_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body arrived too slowly");
        let Some(chunk) = arrived.map_err(stalled)? else { return Ok(None) };
        let chunk =
            chunk.map_err(|error| ApiError::bad_request(format_args!("cannot read the body: {error}")))?;
        self.received += chunk.len();
        self.check_size(self.received)?;
        let earned = Duration::from_secs_f64(chunk.len() as f64 / SLOWEST_BYTES_PER_SECOND);
        self.time_left = (deadline.saturating_duration_since(Instant::now()) + earned).min(PATIENCE);
        Ok(Some(chunk))
    }

    pub async fn all(mut self) -> ApiResult<Bytes> {
        let Some(first) = self.next().await? else { return Ok(Bytes::new()) };
        let Some(second) = self.next().await? else { return Ok(first) };
        let mut body = BytesMut::from(first);
        body.extend_from_slice(&second);
        while let Some(chunk) = self.next().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body.freeze())
    }
}

/// The whole body, of up to `LIMIT` bytes.
pub struct RawBody<const LIMIT: usize = MAX_MESSAGE_BYTES>(pub Bytes);

impl<const LIMIT: usize> RawBody<LIMIT> {
    /// Whatever the `Content-Type` says, since `curl -d` gets it wrong; Windows tools add the byte order mark.
    pub fn json<T: DeserializeOwned>(&self) -> ApiResult<T> {
        Ok(json::parse(self.0.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.0))?)
    }
}

impl<const LIMIT: usize> FromRequest for RawBody<LIMIT> {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, ApiResult<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let chunks = Chunks::new(request, payload.take(), LIMIT);
        Box::pin(async move { chunks?.all().await.map(Self) })
    }
}

/// A JSON body of up to `LIMIT` bytes.
pub struct Body<T, const LIMIT: usize = MAX_MESSAGE_BYTES>(pub T);

impl<T: DeserializeOwned, const LIMIT: usize> FromRequest for Body<T, LIMIT> {
    type Error = ApiError;
    type Future = LocalBoxFuture<'static, ApiResult<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let chunks = Chunks::new(request, payload.take(), LIMIT);
        Box::pin(async move { RawBody::<LIMIT>(chunks?.all().await?).json().map(Self) })
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Query<T> {
    type Error = ApiError;
    type Future = Ready<ApiResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let query = request.query_string().as_bytes();
        ready(serde_urlencoded::from_bytes(query).map(Self).map_err(|error| {
            let pairs = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(query));
            let tracked = serde_path_to_error::deserialize::<_, T>(pairs).err();
            let field = tracked.map(|error| error.path().to_string()).filter(|path| path != ".");
            Invalid::new(field.unwrap_or_default(), error).into()
        }))
    }
}

/// The path's parameters. One that cannot be a name or an id is 404, unless a `PUT` asks to create it.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned> FromRequest for Path<T> {
    type Error = ApiError;
    type Future = Ready<ApiResult<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        ready(request.match_info().load().map(Self).map_err(|error| match *request.method() {
            Method::PUT => Invalid::new("name", error).into(),
            _ => ApiError::not_found(format_args!("such thing: {error}")),
        }))
    }
}

#[cfg(test)]
mod tests {
    use actix_web::ResponseError;
    use actix_web::test::TestRequest;
    use futures_util::stream;

    use super::*;

    /// Reads a body of 100 chunks, each of `size` bytes and after `pause` seconds, against a limit of 8 MiB.
    async fn read(size: usize, pause: u64) -> Result<usize, u16> {
        let chunks = stream::iter(0..100).then(move |_| async move {
            tokio::time::sleep(Duration::from_secs(pause)).await;
            Ok(Bytes::from(vec![0; size]))
        });
        let payload = Payload::Stream { payload: chunks.boxed_local() };
        let body =
            Chunks::new(&TestRequest::default().to_http_request(), payload, 8 << 20).unwrap().all().await;
        body.map(|body| body.len()).map_err(|error| error.status_code().as_u16())
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_may_be_slow_but_not_stall_trickle_or_overflow() {
        assert_eq!(read(40_000, 2).await, Ok(4_000_000));
        assert_eq!(read(40_000, 11).await, Err(408));
        assert_eq!(read(1, 1).await, Err(408));
        assert_eq!(read(90_000, 0).await, Err(413));
    }
}
