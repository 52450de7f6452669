//! One request and its answer, over a connection.

use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::pin::{Pin, pin};
use std::task::{Poll, ready};

use bytes::{Buf, Bytes};
use http::header::CONTENT_LENGTH;
use http::{Method, Request, Response};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use ureq_proto::client::state::{RecvBody, RecvResponse};
use ureq_proto::client::{Call, RecvBodyResult, RecvResponseResult, SendRequestResult};

use crate::Error;

const MAX_HEAD_BYTES: usize = 256 * 1024;
const READ_BYTES: usize = 32 * 1024;
/// Room for a request's line and the headers that are made of its URL, besides that URL.
const LINE_BYTES: usize = 128;

/// Also says whether the connection can take another request.
pub(crate) async fn exchange(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    request: Request<Bytes>,
    limit: usize,
) -> Result<(Response<Vec<u8>>, bool), Error> {
    let (call, mut bytes) = encode(request)?;
    let (mut reader, mut writer) = tokio::io::split(stream);
    let sent = async move { writer.write_all_buf(&mut bytes).await.and(writer.flush().await) };
    let mut answer = pin!(receive(&mut reader, call, limit));
    // A refusal can come before the request has been read, and then a write may fail or never end.
    let is_sent = tokio::select! {
        biased;
        sent = sent => sent.is_ok(),
        early = &mut answer => return early.map(|(response, _)| (response, false)),
    };
    answer.await.map(|(response, is_reusable)| (response, is_reusable && is_sent))
}

/// The request's bytes, and the call as it is once they are sent.
fn encode(mut request: Request<Bytes>) -> Result<(Box<Call<RecvResponse>>, impl Buf), Error> {
    let body = std::mem::take(request.body_mut());
    if request.method() != Method::GET {
        request.headers_mut().insert(CONTENT_LENGTH, body.len().into());
    }
    let uri = request.uri();
    let (authority, path) =
        (uri.authority().map(|it| it.as_str()), uri.path_and_query().map(|it| it.as_str()));
    let headers = request.headers().iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
    // A user and password in the URL become a header, in base64.
    let url_bytes = 3 * authority.map_or(0, str::len) + path.map_or(0, str::len);
    let mut head = vec![0; LINE_BYTES + url_bytes + headers.sum::<usize>()];

    let mut call = Call::new(request.map(drop))?.proceed();
    let written = call.write(&mut head)?;
    head.truncate(written);
    let call = match call.proceed()? {
        Some(SendRequestResult::RecvResponse(call)) => Some(call),
        Some(SendRequestResult::SendBody(mut call)) => {
            call.consume_direct_write(body.len())?;
            call.proceed()
        }
        Some(SendRequestResult::Await100(_)) | None => None,
    };
    Ok((Box::new(call.ok_or(ureq_proto::Error::OutputOverflow)?), Bytes::from(head).chain(body)))
}

async fn receive(
    reader: &mut (impl AsyncRead + Unpin),
    mut call: Box<Call<RecvResponse>>,
    limit: usize,
) -> Result<(Response<Vec<u8>>, bool), Error> {
    let mut input = Vec::new();
    let head = loop {
        let (used, head) = if input.is_empty() { (0, None) } else { call.try_response(&input, false)? };
        input.drain(..used);
        match head {
            Some(head) => break head,
            // That was an interim answer, such as 103.
            None if used > 0 => {}
            None if input.len() > MAX_HEAD_BYTES => return Err(Error::HeadTooLarge),
            None if !read_more(reader, &mut input).await? => return Err(Error::Closed),
            None => {}
        }
    };
    let (body, must_close) = match call.proceed().ok_or(Error::Closed)? {
        RecvResponseResult::RecvBody(call) => Box::pin(receive_body(reader, call, &mut input, limit)).await?,
        RecvResponseResult::Cleanup(call) => (Vec::new(), call.must_close_connection()),
        RecvResponseResult::Redirect(_) => (Vec::new(), true),
    };
    Ok((head.map(|()| body), !must_close && input.is_empty()))
}

/// Also says whether the connection must be closed.
async fn receive_body(
    reader: &mut (impl AsyncRead + Unpin),
    mut call: Call<RecvBody>,
    input: &mut Vec<u8>,
    limit: usize,
) -> Result<(Vec<u8>, bool), Error> {
    let (mut body, ends_with_close) = (Vec::new(), call.body_mode() == ureq_proto::BodyMode::CloseDelimited);
    loop {
        let length = body.len();
        body.resize(length + input.len(), 0);
        let (used, decoded) = call.read(input, &mut body[length..])?;
        body.truncate(length + decoded);
        input.drain(..used);
        if body.len() > limit {
            return Ok((body, true));
        }
        if call.can_proceed() && !ends_with_close {
            let is_kept =
                matches!(call.proceed(), Some(RecvBodyResult::Cleanup(it)) if !it.must_close_connection());
            return Ok((body, !is_kept));
        }
        if input.len() > MAX_HEAD_BYTES {
            return Err(Error::HeadTooLarge);
        }
        if (used == 0 || input.is_empty()) && !read_more(reader, input).await? {
            return if ends_with_close { Ok((body, true)) } else { Err(Error::Closed) };
        }
    }
}

/// Adds what arrives next, and says whether there was any. The buffer is on the stack of each poll.
async fn read_more(reader: &mut (impl AsyncRead + Unpin), input: &mut Vec<u8>) -> Result<bool, Error> {
    poll_fn(|context| {
        let mut space = [MaybeUninit::uninit(); READ_BYTES];
        let mut read = ReadBuf::uninit(&mut space);
        ready!(Pin::new(&mut *reader).poll_read(context, &mut read))?;
        input.extend_from_slice(read.filled());
        Poll::Ready(Ok(!read.filled().is_empty()))
    })
    .await
}
