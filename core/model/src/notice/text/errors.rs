//! Errors of the store, of jobs and of notifiers in Japanese.
//!
//! They are written in English where they arise, for the log and the terminal, and are stored so.
//! What is quoted in them from a database, a service or the operating system stays as it is,
//! in quotation marks.

use serde::Deserialize;
use serde::de::value::{Error, StrDeserializer};

use super::Wording;
use super::reason::without_error_numbers;
use crate::Cause;
use crate::notice::{Language, Reason};

/// Each `{}` stands for a part that is translated in its turn. The first that fits is used.
#[rustfmt::skip]
const JAPANESE: &[(&str, &str)] = &[
    ("nothing was halted: {}", "停止していません。{}"),
    ("the journal cannot be read: {}", "注文の記録を読み込めません。{}"),
    ("the runs cannot be read: {}", "実行履歴を読み込めません。{}"),
    ("the log cannot be read: {}", "出力を読み込めません「{}」"),
    ("mamori is stopping; try again when it is back", "mamori は終了処理中です。起動してからもう一度お試しください"),
    ("no unresolved order has this id; `mamori orders` lists them", "この注文は未解決の注文の中にありません"),
    ("no order has the id or key {}; `mamori orders` lists them", "ID またはキーが {} の注文はありません"),
    ("there is no job called {}; `mamori jobs` lists them", "{} というジョブはありません"),
    ("the store did not answer", "データベースから応答がありません"),
    ("the store did not answer in time", "データベースから時間内に応答がありません"),
    ("the store is not keeping up; check the health and load of its disk or server", "データベースの処理が追いついていません。ディスクやサーバーの状態と負荷を確認してください"),
    ("the store's thread has stopped; restart mamori", "データベースの処理が停止しました。mamori を再起動してください"),
    ("this process has handed the store to a newer one", "データベースは新しいプロセスに引き継ぎ済みです"),
    ("the database {} is locked by another program; close that program", "データベース {} を別のプログラムがロックしています。そのプログラムを終了してください"),
    ("the database {} cannot grow: its disk is full; free some space", "データベース {} のディスクがいっぱいです。空き容量を増やしてください"),
    ("the database {} is damaged ({}), and is left as it is; {}", "データベース {} が破損しています「{}」。ファイルには手を加えていません。{}"),
    ("the database {} cannot be created ({}); {}", "データベース {} を作成できません「{}」。{}"),
    ("the database {} cannot be used ({}); {}", "データベース {} を使用できません「{}」。{}"),
    ("the database {} was deleted or moved while in use; {}", "使用中のデータベース {} が削除または移動されました。{}"),
    ("the database {} belongs to another program; move it, or change `state_dir`", "データベース {} は別のプログラムのものです。移動するか、`state_dir` を変更してください"),
    ("the state folder {} was deleted or moved while in use; {}", "使用中の状態フォルダ {} が削除または移動されました。{}"),
    ("the stored {} is damaged: {}", "保存されたデータ（{}）が破損しています「{}」"),
    ("the database gave no number where mamori keeps one", "データベースの数値の列に、数値でない値があります"),
    ("move it back, or else check the broker's open orders and then stop and start mamori", "元に戻してください。戻せない場合は、証券会社で有効な注文を確認してから mamori を停止・起動してください"),
    ("move it aside with its -wal and -shm files, then restore a backup or let a new one be made", "-wal と -shm のファイルと一緒に別の場所へ移し、バックアップから復元するか、新しく作成させてください"),
    ("check that its folder exists, on a working local disk with room, and that this user can write both", "フォルダが空きのある正常なローカルディスクにあり、このユーザーが書き込めることを確認してください"),
    ("move it back, or else check the broker's open orders and then stop and start mamori, which will know no earlier order or halt", "元に戻してください。戻せない場合は、証券会社で有効な注文を確認してから mamori を停止・起動してください（以前の注文と手動停止の記録は失われます）"),
    ("{}. The next host: {}", "{}。次のホスト: {}"),
    ("PostgreSQL did not answer in time; {}", "PostgreSQL から時間内に応答がありません。{}"),
    ("PostgreSQL cannot be used ({}); {}", "PostgreSQL を使用できません「{}」。{}"),
    ("PostgreSQL refused ({}); {}", "PostgreSQL が拒否しました「{}」。{}"),
    ("PostgreSQL's clock is out of range; set it", "PostgreSQL の時刻が範囲外です。時刻を合わせてください"),
    ("mamori's procedures in PostgreSQL were changed; restore a backup", "PostgreSQL 内の mamori のプロシージャが変更されています。バックアップから復元してください"),
    ("PostgreSQL is behind a pooler that shares connections, as in transaction mode; point the URL at the server itself, or at a pool in session mode", "PostgreSQL の手前に、接続を共有するプーラー（トランザクションモードなど）があります。URL をサーバー本体か、セッションモードのプールに向けてください"),
    ("TLS to PostgreSQL cannot be set up ({}); {}", "PostgreSQL への TLS を設定できません「{}」。{}"),
    ("check that the server is running and reachable, and the URL right", "サーバーが稼働していて接続できること、URL が正しいことを確認してください"),
    ("copy the server's own certificate (server.crt) here, and give the URL sslrootcert=FILE", "サーバーの証明書（server.crt）をこのマシンにコピーし、URL に sslrootcert=FILE を指定してください"),
    ("set ssl = on at the server and give the URL sslrootcert=FILE, or sslmode=disable on a network that is already encrypted", "サーバーで ssl = on にして URL に sslrootcert=FILE を指定してください。暗号化済みのネットワークなら sslmode=disable も使えます"),
    ("check the URL's user and password, and the server's pg_hba.conf", "URL のユーザー名とパスワード、サーバーの pg_hba.conf を確認してください"),
    ("create the database, or correct its name in the URL", "データベースを作成するか、URL のデータベース名を修正してください"),
    ("make this user the owner of the database", "このユーザーをデータベースの所有者にしてください"),
    ("point the URL at the primary server", "URL をプライマリサーバーに向けてください"),
    ("free some space on the server", "サーバーの空き容量を増やしてください"),
    ("look for a session that holds a lock on mamori's tables", "mamori のテーブルをロックしているセッションがないか確認してください"),
    ("see the server's log", "サーバーのログを確認してください"),
    ("interrupted when mamori stopped; it is not run again", "mamori の停止で中断されました。再実行はされません"),
    ("it panicked", "ジョブがパニックで異常終了しました"),
    ("the folder {} is missing; create it or correct `cwd`", "フォルダ {} がありません。作成するか、`cwd` を修正してください"),
    ("{} was not found; {}", "{} が見つかりません。{}"),
    ("{} is not executable; {}", "{} は実行できるファイルではありません。{}"),
    ("{} could not be started: {}; {}", "{} を起動できません「{}」。{}"),
    ("name its interpreter first in `command`, as in {}", "`command` の先頭にインタープリターを指定してください（例: {}）"),
    ("check `command`, and give the program's full path if it is not on PATH", "`command` を確認し、PATH にないプログラムはフルパスで指定してください"),
    ("{}: cannot be read: {}", "{} を読み込めません「{}」"),
    ("{}: its encoding is not UTF-8; save it as UTF-8", "{} の文字コードが UTF-8 ではありません。UTF-8 で保存してください"),
    ("{}: line {} is not an entry; write NAME=value", "{} の{}行目は NAME=value の形で書いてください"),
    ("{}: line {} opens a quote that is never closed; close it", "{} の{}行目の引用符が閉じていません"),
    ("{}: line {} goes on after its closing quote; put the whole value in one pair of quotes", "{} の{}行目は、値の全体を1組の引用符で囲んでください"),
    ("{}: line {} has a ${NAME} that is not set; set it, or put the value in single quotes", "{} の{}行目の ${NAME} が未設定です。設定するか、値を単一引用符で囲んでください"),
    ("no answer within 10 seconds", "10秒以内に応答がありません"),
    ("the notifier did not finish within 30 seconds", "送信が30秒以内に終わりませんでした"),
    ("the notifier panicked", "送信処理が異常終了しました"),
    ("the URL is not valid; copy it again", "URL が正しくありません。コピーし直してください"),
    ("{}, but the answer is a web page; check the URL", "{}（応答が Web ページです。URL を確認してください）"),
    ("{}, but the answer has {}", "{}（応答の内容: {}）"),
    ("{}: redirects are not followed", "{}（リダイレクトには従いません）"),
    ("{}: check the channel, and the URL's thread_id", "{}（チャンネルと URL の thread_id を確認してください）"),
    ("{}: check `chat`, and that the bot may post there", "{}（`chat` の設定と、ボットに投稿の権限があるかを確認してください）"),
    ("the group has a new id; set {}", "グループの ID が変わりました。{} を設定してください"),
    ("the answer is not Telegram's; check `url`", "Telegram の応答ではありません。`url` を確認してください"),
];
/// How Rust words the end of a program, on Unix and on Windows.
const ENDINGS: &[(&str, &str)] = &[
    ("exit status: {}", "終了コード {}"),
    ("exit code: {}", "終了コード {}"),
    ("signal: {}", "シグナル {} で終了"),
];

impl Wording {
    /// An error of the store, a job or a notifier, with mamori's own words in this language.
    pub fn own_error(&self, error: &str) -> String {
        let error = &*without_error_numbers(error);
        if self.language == Language::En {
            return error.to_owned();
        }
        // A notifier that could not connect gives its fault, which begins with the cause.
        let cause = error.split_once(": ").and_then(|(name, _)| cause_named(name));
        match cause {
            Some(_) => self.reason(&Reason { cause, ..error.into() }),
            None => japanese(error).unwrap_or_else(|| format!("「{error}」")),
        }
    }

    /// As [`Self::own_error`], but only if `error` is one of mamori's that needs other words.
    pub fn translated(&self, error: &str) -> Option<String> {
        japanese(error).filter(|_| self.language == Language::Ja)
    }
}

fn cause_named(name: &str) -> Option<Cause> {
    Cause::deserialize(StrDeserializer::<Error>::new(name)).ok()
}

fn japanese(text: &str) -> Option<String> {
    JAPANESE.iter().chain(ENDINGS).find_map(|(english, template)| {
        let part = |part| japanese(part).unwrap_or_else(|| part.to_owned());
        let mut parts = parts_of(text, english)?.into_iter().map(part);
        let pieces = template.split("{}");
        Some(pieces.map(|piece| piece.to_owned() + &parts.next().unwrap_or_default()).collect())
    })
}

/// What stands in `text` for each `{}` of `template`, if it fits.
fn parts_of<'a>(text: &'a str, template: &str) -> Option<Vec<&'a str>> {
    let mut pieces = Vec::from_iter(template.split("{}")).into_iter();
    let mut rest = text.strip_prefix(pieces.next()?)?;
    let Some(last) = pieces.next_back() else { return rest.is_empty().then(Vec::new) };
    rest = rest.strip_suffix(last)?;
    let mut parts = Vec::new();
    for piece in pieces {
        let (part, after) = rest.split_once(piece)?;
        parts.push(part);
        rest = after;
    }
    parts.push(rest);
    Some(parts)
}
