//! The live replicas, as one of them sees them. A peer is any but that one.

use std::collections::BTreeSet;

use nodeherd_core::lease::{Holdings, share};

use super::card::{Card, FilesCard};

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Roster {
    own: String,
    /// By identity, eldest first.
    cards: Vec<(String, Card)>,
    /// The clusters that a peer should hold.
    theirs: BTreeSet<String>,
}

impl Roster {
    pub fn new(own: &str, cards: Vec<(String, Card)>, clusters: &BTreeSet<String>) -> Self {
        let holdings: Vec<_> =
            cards.iter().map(|(_, card)| Holdings { holds: &card.holds, misses: &card.misses }).collect();
        let shares = share(clusters, &holdings).into_iter();
        let theirs =
            shares.filter(|(_, index)| cards[*index].0 != own).map(|(uuid, _)| uuid.into()).collect();
        Self { own: own.into(), cards, theirs }
    }

    pub fn own(&self) -> Option<&Card> {
        self.cards.iter().find(|(identity, _)| *identity == self.own).map(|(_, card)| card)
    }

    fn named_peers(&self) -> impl Iterator<Item = &(String, Card)> {
        self.cards.iter().filter(|(identity, _)| *identity != self.own)
    }

    pub fn peers(&self) -> impl Iterator<Item = &Card> {
        self.named_peers().map(|(_, card)| card)
    }

    pub fn is_peer(&self, identity: &str) -> bool {
        self.named_peers().any(|(peer, _)| peer == identity)
    }

    pub fn is_eldest(&self) -> bool {
        self.cards.first().is_some_and(|(identity, _)| *identity == self.own)
    }

    pub fn a_peer_holds(&self, cluster: &str) -> bool {
        self.peers().any(|card| card.holds.contains(cluster))
    }

    pub fn a_peer_can_serve(&self, cluster: &str) -> bool {
        self.peers().any(|card| !card.misses.contains(cluster))
    }

    pub fn is_share_of_a_peer(&self, cluster: &str) -> bool {
        self.theirs.contains(cluster)
    }

    /// Whether a cluster should go to a peer although this replica is known to hold it.
    pub fn is_to_hand_over(&self, cluster: &str) -> bool {
        self.is_share_of_a_peer(cluster) && self.own().is_some_and(|card| card.holds.contains(cluster))
    }

    /// The files that count, if they are a peer's.
    pub fn files_of_a_peer(&self) -> Option<&FilesCard> {
        let (identity, card) = self.cards.iter().find(|(_, card)| card.files.is_some())?;
        card.files.as_ref().filter(|_| *identity != self.own)
    }

    /// Logs who has come and gone since `before`.
    pub fn log_news(&self, before: &Self) {
        for (identity, card) in self.named_peers().filter(|(identity, _)| !before.is_peer(identity)) {
            let identity = identity.escape_debug();
            tracing::info!("the replica {identity} is live");
            for discord in self.own().into_iter().flat_map(|own| own.discords(card)) {
                tracing::warn!("the replica {identity} {discord}");
            }
        }
        for (identity, _) in before.named_peers().filter(|(identity, _)| !self.is_peer(identity)) {
            tracing::info!("the replica {} has left", identity.escape_debug());
        }
    }
}
