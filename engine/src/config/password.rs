//! A SASL password, which can be renewed under the clients that use it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

pub trait PasswordUser: Send + Sync {
    fn use_password(&self, password: &str);
}

/// Its clones share the password and its users.
#[derive(Clone, Default)]
pub struct RenewedPassword(Arc<Mutex<Renewal>>);

#[derive(Default)]
struct Renewal {
    /// `None` until it differs from the one in the properties.
    latest: Option<String>,
    users: Vec<Weak<dyn PasswordUser>>,
}

/// It is no part of a config as that was written.
impl PartialEq for RenewedPassword {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl RenewedPassword {
    /// Tells `user` of the latest renewal, and of all that follow while it lives.
    pub fn follow(&self, user: &Arc<impl PasswordUser + 'static>) {
        let Renewal { latest, users } = &mut *self.0.lock();
        latest.iter().for_each(|latest| user.use_password(latest));
        users.retain(|user| user.strong_count() > 0);
        users.push(Arc::downgrade(user) as _);
    }

    /// `first` is the one that the clients are made with. Returns whether `new` is news.
    pub(super) fn renew(&self, first: &str, new: &str) -> bool {
        let Renewal { latest, users } = &mut *self.0.lock();
        if latest.as_deref().unwrap_or(first) == new {
            return false;
        }
        let users = users.iter().filter_map(Weak::upgrade);
        users.for_each(|user| user.use_password(new));
        *latest = Some(new.into());
        true
    }
}
