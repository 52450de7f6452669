//! What a `Database` keeps in memory is always what its file has, whoever writes there.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use proptest::collection::vec;
use proptest::prelude::*;
use whasp_inbox_core::backend::{Document, Filter, GroupId, Listed, Row, Status, Store, Version, Write};
use whasp_inbox_core::{EventId, Time};
use whasp_inbox_sqlite::Database;

/// More than a chat's listing that is kept.
const EVENTS: i64 = 80;

fn chat() -> Option<GroupId> {
    Some(GroupId::of_chat("chat"))
}

fn id(number: i64) -> EventId {
    EventId::new(format!("evt_{number}"))
}

fn document(number: i64, version: i64) -> Document {
    let (key, expires_at) = (format!("turn#{}", number % 8), Some(Time(number)));
    Document { key, version: Version(version), expires_at, flag: None, detail: version.to_string() }
}

/// Makes one of the changes that a file can have.
async fn change(db: &Database, kind: u8, number: i64, version: i64) {
    let stored = db.events(&[id(number)]).await.unwrap().pop();
    let replace = |row: Row| Write::Event(row.version, Row { version: Version(version), ..row });
    let write = match (kind, stored) {
        (0, Some(row)) => replace(Row { status: Status::Done, expires_at: Some(Time(number)), ..row }),
        (1, Some(row)) => replace(Row { chat: None, body: "".into(), ..row }),
        (2, _) => Write::Delete(None, document(number, version).key),
        (3, _) => return db.remove_expired(Time(number)).await.unwrap(),
        (4..=6, _) => Write::Put(None, document(number, version)),
        _ => {
            let row = |number| Row {
                id: id(number),
                version: Version(version),
                status: Status::Pending,
                kind: "message.received".into(),
                chat: chat(),
                received_at: Time(number / 2),
                expires_at: None,
                body: "body".into(),
                detail: version.to_string(),
            };
            let rows: Vec<_> = (number..EVENTS).step_by(3).map(row).collect();
            futures_util::future::try_join_all(rows.iter().map(|row| db.insert(row))).await.unwrap();
            return;
        }
    };
    db.commit(vec![write]).await.unwrap();
}

async fn look(db: &Database, number: i64) -> (Vec<Row>, Vec<Document>, Vec<Listed>) {
    let mut rows = db.events(&(0..EVENTS).map(id).collect::<Vec<_>>()).await.unwrap();
    rows.sort_by_key(|row| row.id.clone());
    let keys: Vec<_> = (0..8).map(|number| document(number, 0).key).collect();
    let mut documents = db.documents(&keys).await.unwrap();
    documents.sort_by_key(|document| document.key.clone());
    let (since, newest_first) = (Some(Time(number % 10)), number % 3 == 0);
    let listed = db
        .list(&Filter { chat: chat(), since, newest_first, ..Filter::default() }, 20 + number as usize)
        .await;
    (rows, documents, listed.unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(40))]

    #[test]
    fn every_read_is_the_files(steps in vec((prop::bool::weighted(0.1), 0..10u8, 0..EVENTS), 40)) {
        let folder = tempfile::tempdir().unwrap();
        // One that never commits keeps nothing.
        let [ours, other, plain] = [(); 3].map(|()| Database::create(&folder.path().join("inbox.db")).unwrap());
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            for (version, (by_other, kind, number)) in (1..).zip(steps) {
                change(if by_other { &other } else { &ours }, kind, number, version).await;
                assert_eq!(look(&ours, number).await, look(&plain, number).await);
            }
        });
    }
}

#[tokio::test]
async fn a_read_that_races_with_commits_sees_each_that_has_returned() {
    const COMMITS: i64 = 400;
    let folder = tempfile::tempdir().unwrap();
    let both = [(); 2].map(|()| Database::create(&folder.path().join("inbox.db")).unwrap());
    let (ours, committed) = (both[0].clone(), Arc::new(AtomicI64::new(0)));
    let known = committed.clone();
    let reader = std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
            while let least @ ..COMMITS = known.load(SeqCst) {
                let found = ours.documents(&[document(0, 0).key]).await.unwrap();
                assert!(found.first().map_or(0, |it| it.version.0) >= least);
            }
        })
    });
    for version in 1..=COMMITS {
        let db = &both[usize::from(version % 3 == 0)];
        db.commit(vec![Write::Put(None, document(0, version))]).await.unwrap();
        committed.store(version, SeqCst);
    }
    reader.join().unwrap();
}
