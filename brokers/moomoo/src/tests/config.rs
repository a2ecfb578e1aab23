//! Settings as people write them.

use mamori_core::config::{Section, redact};

use super::KEY;
use crate::cipher::RsaKey;
use crate::config::{Config, EXAMPLE};

fn read(text: &str) -> Result<Config, String> {
    Config::read(&Section::from_toml(text).unwrap()).map_err(|error| error.to_string())
}

#[test]
fn an_account_keeps_every_digit_quoted_or_not() {
    for id in ["281756479345015383", "' 281756479345015383 '"] {
        assert_eq!(read(&format!("account = {id}")).unwrap().account, 281_756_479_345_015_383);
    }
    assert_eq!(read(EXAMPLE).unwrap().account, 1_234_567);
}

#[test]
fn a_password_and_its_hash_are_the_same_secret() {
    let hash = "e10adc3949ba59abbe56e057f20f883e";
    for line in ["password = '123456'".into(), format!("password_md5 = '{}'", hash.to_uppercase())]
    {
        let config = read(&format!("account = 1\nsub_account = ' Tokutei'\n{line}")).unwrap();
        assert!(config.password_md5.unwrap().matches(hash));
    }
    assert_eq!(redact(hash), "[secret]");
}

#[test]
fn a_key_saved_on_windows_is_read() {
    assert!(RsaKey::from_pem(&format!("\u{feff}{}\r\n", KEY.replace('\n', "\r\n"))).is_ok());
    assert!(RsaKey::from_pem("hello").is_err_and(|fix| fix.contains("openssl genrsa")));
}

#[test]
fn each_mistake_names_its_key_and_the_fix() {
    for (text, expected) in [
        ("", "`account`: missing"),
        ("account = 2.8e17", "`account`: write the id in digits"),
        ("account = 'main'", "`account`: write an acc_id"),
        ("account = 1\naddress = 'http://localhost:1'", "`address`: write OpenD's host and port"),
        ("account = 1\naddress = 'localhost'", "`address`: write OpenD's host and port"),
        ("account = 1\npassword_md5 = 'not-a-hash'", "`password_md5`: write 32"),
        ("account = 1\npassword = 'one-secret'\npassword_md5 = 'two-secret'", "keep one"),
        ("account = 1\nsub_account = 'ideco'", "`sub_account`: the sub-account is"),
        ("account = 1\nrsa_key_file = 'absent.pem'", "`rsa_key_file`: cannot be read"),
        ("account = 1\npasword = 'x'", "did you mean `password`?"),
    ] {
        let error = read(text).err().unwrap();
        assert!(error.contains(expected), "{text}: {error}");
    }
}
