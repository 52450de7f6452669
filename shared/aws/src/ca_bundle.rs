//! `AWS_CA_BUNDLE`, which the AWS CLI reads and the SDK for Rust does not.

use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use whasp_inbox_core::settings::{BadSetting, Source};

const NAME: &str = "AWS_CA_BUNDLE";

/// The only roots to trust, if a bundle is named. Any that rustls cannot use is left out.
pub(crate) fn read() -> Result<Option<Vec<CertificateDer<'static>>>, BadSetting> {
    let Some(path) = Source::ENVIRONMENT.get(NAME) else { return Ok(None) };
    let mut bundle = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .map_err(|error| BadSetting { name: NAME, problem: format!("cannot be read: {error}") })?;
    bundle.retain(|root| RootCertStore::empty().add(root.clone()).is_ok());
    if bundle.is_empty() {
        return Err(BadSetting { name: NAME, problem: "holds no usable certificate in PEM form".into() });
    }
    Ok(Some(bundle))
}
