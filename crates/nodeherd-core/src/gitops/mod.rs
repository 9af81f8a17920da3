//! Files that a server keeps in force with nobody watching.
//!
//! ```text
//! files --damage--> refused
//!       --resolve--> Proposal --less what is held or invalid--> in force, and Managed
//! ```

pub mod managed;
mod sync;

pub use self::sync::{FileSync, FilesVerdict, Next, StoreVersion, SyncStatus, damage};

#[cfg(test)]
mod tests {
    use super::damage;

    #[test]
    fn a_cut_within_a_line_is_damage_and_an_edit_of_the_last_line_is_not() {
        let is_damaged =
            |before: &str, now: &str| damage(Some(before.as_bytes()), now.as_bytes(), false).is_some();
        assert!(is_damaged("a: v10\nb: c\n", "a: v1"));
        assert!(is_damaged("a: v10\n", " \r\n"));
        assert!(!is_damaged("a: v10\n", "a: v1\n"));
        assert!(!is_damaged("a: v10", "a: v1"));
        assert!(!is_damaged("a: v10\r\n", "a: v10"));
        assert!(!is_damaged("a: v10\nb: c\n", "a: v10\n"));
    }

    #[test]
    fn a_file_that_was_never_anything_but_empty_matters_only_to_a_server_that_prunes() {
        assert!(damage(None, b"", false).is_none());
        assert!(damage(None, b"", true).is_some());
    }
}
