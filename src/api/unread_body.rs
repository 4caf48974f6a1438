//! Closes the connection of a chunked request that is answered before its body has ended.
//!
//! Actix does so only while someone still holds the body. Once that is dropped, it reads on to the end with
//! no time limit, and anyone could keep a connection for good. So the reply holds it.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use actix_web::HttpMessage;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::dev::{Payload, ServiceRequest, ServiceResponse};
use actix_web::http::header;
use bytes::Bytes;
use futures_util::{StreamExt, stream};

pub struct HeldBody(Option<Rc<RefCell<Payload>>>);

impl HeldBody {
    pub fn of(request: &mut ServiceRequest) -> Self {
        Self(request.headers().contains_key(header::TRANSFER_ENCODING).then(|| {
            let held = Rc::new(RefCell::new(request.take_payload()));
            let shared = held.clone();
            let chunks = stream::poll_fn(move |context| shared.borrow_mut().poll_next_unpin(context));
            request.set_payload(chunks.boxed_local().into());
            held
        }))
    }

    pub fn until_sent(self, response: ServiceResponse) -> ServiceResponse {
        match self.0 {
            Some(_held) => response.map_body(|_, reply| Holding { reply, _held }.boxed()),
            None => response,
        }
    }
}

struct Holding {
    reply: BoxBody,
    _held: Rc<RefCell<Payload>>,
}

impl MessageBody for Holding {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.reply.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.reply).poll_next(context)
    }
}
