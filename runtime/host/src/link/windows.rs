//! A link as a loopback connection. Winsock describes a socket for one other process to open, and
//! the description follows a frame's header. The child's own end comes on its standard input.

#![expect(unsafe_code, reason = "the standard library cannot give a socket to another process")]

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
pub use std::os::windows::io::OwnedSocket;
use std::os::windows::io::{AsRawSocket, FromRawSocket, RawSocket};
use std::time::Duration;

use tokio::process::{Child, Command};
use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Networking::WinSock::{
    FROM_PROTOCOL_INFO, INVALID_SOCKET, SOCKET, WSA_FLAG_NO_HANDLE_INHERIT, WSA_FLAG_OVERLAPPED,
    WSADATA, WSADuplicateSocketW, WSAPROTOCOL_INFOW, WSASocketW, WSAStartup,
};

use super::{Header, RECEIPT};

const WINSOCK_2_2: u16 = 0x0202;
/// How long a child has to send its first packet.
const FIRST_WORD: Duration = Duration::from_secs(60);

/// The bytes of a `WSAPROTOCOL_INFOW`.
type Description = [u8; size_of::<WSAPROTOCOL_INFOW>()];

pub struct Channel {
    pub stream: TcpStream,
    /// The id of the process at the other end.
    peer: u32,
    /// The child's end, which Winsock wants kept open until the child has opened its copy.
    original: Option<TcpStream>,
}

impl Channel {
    pub fn spawn(mut command: Command) -> io::Result<(Child, Self)> {
        let (stream, childs) = connected_pair()?;
        let (input, mut to_input) = io::pipe()?;
        let child = command.stdin(input).spawn()?;
        let peer = child.id().ok_or_else(|| io::Error::other("the new process has no id"))?;
        to_input.write_all(&std::process::id().to_be_bytes())?;
        to_input.write_all(&describe(&childs, peer)?)?;
        Ok((child, Self { stream, peer, original: Some(childs) }))
    }

    pub fn to_parent() -> io::Result<Self> {
        let mut peer = [0; 4];
        let mut description: Description = [0; _];
        io::stdin().read_exact(&mut peer)?;
        io::stdin().read_exact(&mut description)?;
        // SAFETY: the pointer is to a whole `WSADATA`, which the call only writes.
        let failure = unsafe { WSAStartup(WINSOCK_2_2, &mut WSADATA::default()) };
        if failure != 0 {
            return Err(io::Error::from_raw_os_error(failure));
        }
        let stream = open(description)?.into();
        Ok(Self { stream, peer: u32::from_be_bytes(peer), original: None })
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        Ok(Self { stream: self.stream.try_clone()?, peer: self.peer, original: None })
    }

    pub fn write_header(&mut self, mut header: Header, sockets: &[OwnedSocket]) -> io::Result<()> {
        let described: Vec<_> =
            sockets.iter().filter_map(|socket| describe(socket, self.peer).ok()).collect();
        if header[0] != RECEIPT {
            header[0] = described.len() as u8;
        }
        self.stream.write_all(&[&header, described.as_flattened()].concat())
    }

    pub fn read_header(&mut self) -> io::Result<(Header, Vec<OwnedSocket>)> {
        // The child shows that it has its copy by speaking. While the original is open, its death
        // does not close the link.
        if let Some(_original) = self.original.take() {
            self.stream.set_read_timeout(Some(FIRST_WORD))?;
            self.stream.peek(&mut [0])?;
            self.stream.set_read_timeout(None)?;
        }
        let mut header = Header::default();
        self.stream.read_exact(&mut header)?;
        let count = if header[0] == RECEIPT { 0 } else { header[0] };
        let mut sockets = Vec::new();
        for _ in 0..count {
            let mut description: Description = [0; _];
            self.stream.read_exact(&mut description)?;
            sockets.extend(open(description).ok());
        }
        Ok((header, sockets))
    }
}

/// Both ends of one connection. Another program that connects meanwhile is hung up on.
fn connected_pair() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let one = TcpStream::connect(listener.local_addr()?)?;
    loop {
        let (other, from) = listener.accept()?;
        if from == one.local_addr()? {
            one.set_nodelay(true)?;
            other.set_nodelay(true)?;
            return Ok((one, other));
        }
    }
}

fn describe(socket: &impl AsRawSocket, process: u32) -> io::Result<Description> {
    let mut info = WSAPROTOCOL_INFOW::default();
    // SAFETY: the socket is open while it is borrowed, and `info` is whole and writable.
    if unsafe { WSADuplicateSocketW(socket.as_raw_socket() as SOCKET, process, &mut info) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the type holds only integers, with no padding between them.
    Ok(unsafe { std::mem::transmute::<WSAPROTOCOL_INFOW, Description>(info) })
}

fn open(description: Description) -> io::Result<OwnedSocket> {
    const ANY: i32 = FROM_PROTOCOL_INFO;
    // SAFETY: the type holds only integers, so any bytes are a value of it.
    let info = unsafe { std::mem::transmute::<Description, WSAPROTOCOL_INFOW>(description) };
    let flags = WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT;
    // SAFETY: `info` is whole, and the call only reads it.
    let socket = unsafe { WSASocketW(ANY, ANY, ANY, &info, 0, flags) };
    if socket == INVALID_SOCKET {
        return Err(io::Error::last_os_error());
    }
    // A job must not inherit it, and Windows may ignore the flag above for a copied socket.
    // SAFETY: the socket is open, and is a handle.
    unsafe { SetHandleInformation(socket as HANDLE, HANDLE_FLAG_INHERIT, 0) };
    // SAFETY: the socket is open, and nothing else in this process owns it.
    Ok(unsafe { OwnedSocket::from_raw_socket(socket as RawSocket) })
}
