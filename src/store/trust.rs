//! The authorities that a server's certificate is checked against.

use std::io;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

/// The files as one PEM text, or `None` if there are none.
pub fn read_ca_files(files: &[PathBuf]) -> io::Result<Option<String>> {
    let read = |path: &PathBuf| {
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", path.display()));
        Ok(String::from_utf8_lossy(&std::fs::read(path).map_err(named)?).into_owned())
    };
    let texts = files.iter().map(read).collect::<io::Result<Vec<_>>>()?;
    Ok((!texts.is_empty()).then(|| texts.join("\n")))
}

/// For a client that takes its authorities in place of the system's.
pub(super) fn with_system_authorities(pem: String) -> String {
    let system = rustls_native_certs::load_native_certs().certs.into_iter();
    system.filter(|one| rustls::RootCertStore::empty().add(one.clone()).is_ok()).fold(pem, |pem, one| {
        pem + "\n-----BEGIN CERTIFICATE-----\n"
            + &BASE64_STANDARD.encode(one)
            + "\n-----END CERTIFICATE-----\n"
    })
}
