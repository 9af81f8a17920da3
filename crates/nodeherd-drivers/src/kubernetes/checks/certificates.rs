//! When certificates are valid. rustls checks that but does not tell it, and it is two fields of the DER.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use nodeherd_core::doctor::Validity;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

const SEQUENCE: u8 = 0x30;
const VERSION: u8 = 0xa0;
const UTC_TIME: u8 = 0x17;

/// The certificates in some PEM, as DER, each with its validity. What is unreadable is passed over.
pub fn certificates(pem: &[u8]) -> Vec<(Vec<u8>, Validity)> {
    let all = CertificateDer::pem_slice_iter(pem).map_while(Result::ok);
    all.filter_map(|der| Some((der.to_vec(), validity(&der)?))).collect()
}

/// The validity of the certificate that a nodeherd presents at an https:// URL. It is looked at and not
/// trusted, so nothing is sent but a request for `/healthz`.
pub async fn served_certificate(url: &str) -> Result<Validity, String> {
    crate::install_tls();
    let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let http =
        http.tls_danger_accept_invalid_certs(true).tls_info(true).timeout(crate::kubernetes::CONNECT_TIMEOUT);
    let reply = async { http.build()?.get(format!("{url}/healthz")).send().await };
    let reply = reply.await.map_err(|error| crate::root_cause(&error))?;
    let der = reply.extensions().get::<reqwest::tls::TlsInfo>().and_then(|tls| tls.peer_certificate());
    der.and_then(validity).ok_or_else(|| "its certificate is unreadable".into())
}

/// The elements in some DER, each as its tag and its contents.
fn elements(mut der: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, first], rest) = der.split_first_chunk()?;
        let (digits, rest) = rest.split_at_checked(first.checked_sub(0x80).map_or(0, usize::from))?;
        let long = digits
            .iter()
            .try_fold(0_usize, |length, digit| Some(length.checked_mul(256)? + usize::from(*digit)));
        let (contents, rest) = rest.split_at_checked(if first < 0x80 { first.into() } else { long? })?;
        der = rest;
        Some((tag, contents))
    })
}

/// RFC 5280, 4.1: after the version come the serial number, the algorithm, the issuer and the validity.
fn validity(der: &[u8]) -> Option<Validity> {
    let (_, signed) = elements(elements(der).next()?.1).next()?;
    let (_, times) =
        elements(signed).filter(|(tag, _)| *tag != VERSION).nth(3).filter(|it| it.0 == SEQUENCE)?;
    let mut times = elements(times).map(|(tag, text)| {
        let century = match (tag, text.first()?) {
            (UTC_TIME, b'5'..) => "19",
            (UTC_TIME, _) => "20",
            _ => "",
        };
        let time = DateTime::strptime("%Y%m%d%H%M%SZ", [century.as_bytes(), text].concat()).ok()?;
        // The last day of 9999 stands for never, and is beyond what a timestamp holds.
        Some(Offset::UTC.to_timestamp(time).unwrap_or(jiff::Timestamp::MAX))
    });
    Some(Validity { from: times.next()??, until: times.next()?? })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn valid(from: i32, until: i32) -> rcgen::Certificate {
        let mut params = rcgen::CertificateParams::default();
        (params.not_before, params.not_after) =
            (rcgen::date_time_ymd(from, 2, 3), rcgen::date_time_ymd(until, 12, 31));
        params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap()
    }

    #[test]
    fn both_spellings_of_a_time_are_read() {
        let pem = valid(1950, 2049).pem() + &valid(2050, 9999).pem();
        let read: Vec<_> = certificates(pem.as_bytes())
            .iter()
            .map(|(_, it)| format!("{:.0} {:.0}", it.from, it.until))
            .collect();
        assert_eq!(
            read,
            ["1950-02-03T00:00:00Z 2049-12-31T00:00:00Z", "2050-02-03T00:00:00Z 9999-12-30T22:00:00Z"]
        );
    }

    #[test]
    fn a_certificate_that_is_cut_short_has_no_validity() {
        let der = valid(2020, 2030).der().to_vec();
        assert!((0..der.len()).all(|length| validity(&der[..length]).is_none()));
    }
}
