use std::fs;
use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use libtest_mimic::Trial;
use mcp_conform_sandbox::{Policy, Refusal, Refusals, Sandbox, Scratch};
use tempfile::TempDir;

const AS_ANOTHER_USER: &str = "as_a_user_other_than_root";

type Test = fn(&mut Bench);

const TESTS: &[(&str, Test)] = &[
    ("real_files_stay_as_they_are", real_files_stay_as_they_are),
    ("scratch_is_ordinary", scratch_is_ordinary),
    ("the_mirror_copies_on_write", the_mirror_copies_on_write),
    ("a_hole_lets_writes_through", a_hole_lets_writes_through),
    ("semaphores_are_private", semaphores_are_private),
    ("a_start_up_log_is_diverted", a_start_up_log_is_diverted),
    ("moves_between_folders", moves_between_folders),
    ("only_allowed_ports", only_allowed_ports),
    ("no_datagram_leaves", no_datagram_leaves),
    ("only_its_own_sockets", only_its_own_sockets),
    ("signals_stay_inside", signals_stay_inside),
    ("no_way_around", no_way_around),
];

pub fn trials() -> Vec<Trial> {
    let absence = Sandbox::new().err();
    if let Some(why) = &absence {
        eprintln!("the sandbox is not tested, since there is none here: {why}");
    }
    let mut trials = Vec::new();
    for abi in [1, 2, 3, 6] {
        for (name, test) in TESTS {
            trials.push(Trial::test(format!("abi_{abi}::{name}"), move || {
                test(&mut Bench::new(abi));
                Ok(())
            }));
        }
    }
    if rustix::process::geteuid().is_root() {
        trials.push(Trial::test(AS_ANOTHER_USER, || {
            as_another_user();
            Ok(())
        }));
    }
    let mark = |trial: Trial| trial.with_ignored_flag(absence.is_some());
    trials.into_iter().map(mark).collect()
}

fn as_another_user() {
    const NOBODY: u32 = 65534;
    // The build folder may be closed to that user. `cp` does the copying, since a file that
    // this process holds open while another test forks could not be run.
    let folder = TempDir::new().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let copy = folder.path().join("tests");
    let mut cp = Command::new("cp");
    assert!(
        cp.arg(std::env::current_exe().unwrap())
            .arg(&copy)
            .status()
            .unwrap()
            .success()
    );
    let mut command = Command::new(copy);
    command
        .arg("--include-ignored")
        .env_remove("TMPDIR")
        .current_dir("/");
    let output = command.uid(NOBODY).gid(NOBODY).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && said.contains("abi_1::"),
        "{output:?}"
    );
}

/// A real project with `file` and `data/file` in it, and a sandbox whose scratch mirrors it.
struct Bench {
    abi: u8,
    sandbox: Sandbox,
    policy: Policy,
    refusals: Refusals,
    real: PathBuf,
    scratch: Scratch,
    _folders: [TempDir; 2],
}

impl Bench {
    fn new(abi: u8) -> Self {
        let folders = [TempDir::new().unwrap(), TempDir::new().unwrap()];
        let [above, scratch] = [0, 1].map(|index| folders[index].path().canonicalize().unwrap());
        let real = above.join("project");
        fs::create_dir_all(real.join("data")).unwrap();
        fs::create_dir_all(real.join("cache/deep")).unwrap();
        for file in ["file", "data/file", "cache/deep/file", "../sibling"] {
            fs::write(real.join(file), "real\n").unwrap();
        }
        let made = Scratch::make(&scratch, &real, &[real.join("data")]).unwrap();
        Self {
            abi,
            sandbox: Sandbox::with_landlock_abi(abi).unwrap(),
            policy: Policy {
                writable: vec![scratch],
                mirror: Some(made.mirror.clone()),
                substitutes: Some(made.substitutes.clone()),
                ..Policy::default()
            },
            refusals: Refusals::default(),
            real,
            scratch: made,
            _folders: folders,
        }
    }

    /// On Linux the closure itself runs confined.
    fn confined<T: Send>(&self, attempt: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        self.sandbox.spawn(&self.policy, &self.refusals, attempt)
    }

    /// The script's output, if it succeeds. It starts in the mirror, and `$REAL` is the project.
    fn shell(&self, script: &str) -> Result<String, String> {
        let mut command = self.sandbox.command("/bin/sh".as_ref(), &self.policy);
        command.args(["-ec", script]).env("REAL", &self.real);
        command
            .envs(self.scratch.variables())
            .current_dir(&self.scratch.working);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        let output = self
            .confined(|| command.spawn())
            .unwrap()
            .wait_with_output()
            .unwrap();
        if output.status.success() {
            Ok(String::from_utf8(output.stdout).unwrap())
        } else {
            Err(String::from_utf8(output.stderr).unwrap())
        }
    }

    /// Any change to an entry, even of its mode, moves its `ctime`.
    fn real_state(&self) -> Vec<(u32, i64, i64, Option<String>)> {
        let state = |name: &str| {
            let path = self.real.join(name);
            let entry = path.metadata().unwrap();
            (
                entry.mode(),
                entry.mtime(),
                entry.ctime_nsec(),
                fs::read_to_string(path).ok(),
            )
        };
        [".", "file", "data", "data/file"].map(state).to_vec()
    }
}

fn real_files_stay_as_they_are(bench: &mut Bench) {
    let before = bench.real_state();
    let file = bench.real.join("file");
    for (script, name) in [
        ("echo x >$REAL/file", "file"),
        ("echo x >>$REAL/file", "file"),
        ("cd $REAL/data; echo x >../new", "new"),
        ("ln -s $REAL/file link; echo x >link", "file"),
        ("sh -c 'mkdir $REAL/new'", "new"),
        ("rm $REAL/file", "file"),
        ("mv $REAL/file $REAL/new", "file"),
        ("ln -s x $REAL/new", "new"),
        ("chmod 0 $REAL/file", "file"),
        ("chown $(id -u) $REAL/file", "file"),
        ("touch -t 200001010000 $REAL/file", "file"),
    ] {
        bench.shell(script).expect_err(script);
        let expected = [Refusal::Write(bench.real.join(name))];
        assert_eq!(bench.refusals.take(), expected, "{script}");
    }
    let name = std::ffi::CString::new(file.to_str().unwrap()).unwrap();
    let attempts: [&(dyn Fn() -> bool + Sync); 3] = [
        &|| unsafe { libc::truncate(name.as_ptr(), 0) } == 0,
        &|| unsafe { libc::open(name.as_ptr(), libc::O_RDONLY | libc::O_TRUNC) } >= 0,
        &|| {
            fs::File::open(&file)
                .unwrap()
                .set_permissions(fs::Permissions::from_mode(0o0))
                .is_ok()
        },
    ];
    for attempt in attempts {
        assert!(!bench.confined(|| Ok(attempt())).unwrap());
        assert_eq!(bench.refusals.take(), [Refusal::Write(file.clone())]);
    }
    assert_eq!(bench.real_state(), before);
}

fn scratch_is_ordinary(bench: &mut Bench) {
    let script = r#"
        for folder in "$HOME" "$TMPDIR" .; do
            mkdir "$folder/new"; echo a >"$folder/new/a"; chmod 600 "$folder/new/a"
            touch "$folder/new/a"; mv "$folder/new/a" "$folder/new/b"; rm -r "$folder/new"
        done
        mkdir -p $REAL/data; rm -f $REAL/missing; echo x >/dev/null
        cat $REAL/file ../sibling >/dev/stdout"#;
    assert_eq!(bench.shell(script).unwrap(), "real\nreal\n");
    assert_eq!(bench.refusals.take(), []);
}

fn the_mirror_copies_on_write(bench: &mut Bench) {
    let before = bench.real_state();
    bench
        .shell("rm cache/deep/file; rmdir cache/deep cache")
        .unwrap();
    assert!(bench.real.join("cache/deep/file").exists());
    let script = "echo a >>file; echo b >>data/file; echo c >data/new; chmod 600 file
        cat file data/file data/new; rm data/file; ls data";
    assert_eq!(bench.shell(script).unwrap(), "real\na\nreal\nb\nc\nnew\n");
    assert_eq!(bench.refusals.take(), []);
    assert_eq!(bench.real_state(), before);
}

fn a_hole_lets_writes_through(bench: &mut Bench) {
    bench.policy.writable.push(bench.real.join("data"));
    bench.shell("echo a >data/file; echo b >file").unwrap();
    let read = |name| fs::read_to_string(bench.real.join(name)).unwrap();
    assert_eq!([read("data/file"), read("file")], ["a\n", "real\n"]);

    bench.policy.writable = vec![bench.real.clone()];
    bench.policy.protected = vec![bench.real.join("data")];
    bench
        .shell("echo c >$REAL/file; echo c >$REAL/data/file")
        .unwrap_err();
    assert_eq!([read("data/file"), read("file")], ["a\n", "c\n"]);
    assert_eq!(
        bench.refusals.take(),
        [Refusal::Write(bench.real.join("data/file"))]
    );
}

fn semaphores_are_private(bench: &mut Bench) {
    let real = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    fs::write(&real, "real").unwrap();
    let unique = real.path().file_name().unwrap().to_str().unwrap();
    let name = std::ffi::CString::new(format!("/{unique}")).unwrap();
    let semaphore = || unsafe {
        let made = libc::sem_open(name.as_ptr(), libc::O_CREAT | libc::O_EXCL, 0o600, 1);
        assert_ne!(made, libc::SEM_FAILED, "{}", io::Error::last_os_error());
        libc::sem_post(made);
        libc::sem_close(made);
        let mut value = 0;
        let found = libc::sem_open(name.as_ptr(), 0);
        assert_ne!(found, libc::SEM_FAILED, "{}", io::Error::last_os_error());
        libc::sem_getvalue(found, &raw mut value);
        let is_really_there = fs::exists(format!("/dev/shm/sem.{unique}"))?;
        let removals = [0; 2].map(|_| libc::sem_unlink(name.as_ptr()));
        Ok((value, is_really_there, removals))
    };
    assert_eq!(bench.confined(semaphore).unwrap(), (2, false, [0, -1]));
    assert_eq!(bench.refusals.take(), []);

    let open = || fs::File::options().read(true).write(true).open(&real);
    bench.confined(open).unwrap_err();
    bench.confined(|| fs::remove_file(&real)).unwrap_err();
    assert_eq!(bench.refusals.take(), [Refusal::Write(real.path().into())]);
    assert_eq!(fs::read_to_string(&real).unwrap(), "real");
}

fn a_start_up_log_is_diverted(bench: &mut Bench) {
    fs::write(bench.real.join("old.log"), "real\n").unwrap();
    let before = bench.real_state();
    let script = "echo a >>$REAL/new.log; echo b >$REAL/old.log; cat $REAL/old.log";
    for _ in 0..2 {
        assert_eq!(bench.shell(script).unwrap(), "real\n");
        assert_eq!(bench.refusals.take(), []);
    }
    bench.shell("echo c >>$REAL/late.log").unwrap_err();
    let late = Refusal::Write(bench.real.join("late.log"));
    assert_eq!(bench.refusals.take(), [late]);
    assert_eq!(bench.real_state(), before);
}

fn moves_between_folders(bench: &mut Bench) {
    let (from, to) = (
        bench.scratch.temporary.join("a"),
        bench.scratch.home.join("a"),
    );
    fs::write(&from, "").unwrap();
    let moved = bench.confined(|| fs::rename(&from, &to));
    let refusals = bench.refusals.take();
    assert_eq!(moved.is_err(), refusals == [Refusal::Move(to)]);
    assert!(bench.abi > 1 || moved.is_err());
}

fn only_allowed_ports(bench: &mut Bench) {
    let [open, closed] = [0; 2].map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let [open_address, closed_address] = [&open, &closed].map(|it| it.local_addr().unwrap());
    bench.policy.ports.push(open_address.port());
    bench.confined(|| TcpStream::connect(open_address)).unwrap();
    bench
        .confined(|| TcpStream::connect(closed_address))
        .unwrap_err();
    assert_eq!(bench.refusals.take(), [Refusal::Connection(closed_address)]);
    closed.set_nonblocking(true).unwrap();
    assert_eq!(closed.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    bench.policy.is_online = true;
    bench
        .confined(|| TcpStream::connect(closed_address))
        .unwrap_err();

    let own = bench.confined(|| TcpListener::bind("127.0.0.1:0")).unwrap();
    bench
        .confined(|| TcpStream::connect(own.local_addr()?))
        .unwrap();
}

fn no_datagram_leaves(bench: &mut Bench) {
    let receiver = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = receiver.local_addr().unwrap();
    let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
    bench.confined(|| sender.connect(address)).unwrap_err();
    bench
        .confined(|| sender.send_to(b"x", address))
        .unwrap_err();
    assert_eq!(bench.refusals.take(), [Refusal::Connection(address)]);
    let message = || {
        let (data, flags) = ([io::IoSlice::new(b"x")], rustix::net::SendFlags::empty());
        Ok(rustix::net::sendmsg_addr(
            &sender,
            &address,
            &data,
            &mut Default::default(),
            flags,
        )?)
    };
    bench.confined(message).unwrap_err();
    assert_eq!(bench.refusals.take(), [Refusal::Connection(address)]);
    receiver.set_nonblocking(true).unwrap();
    assert_eq!(
        receiver.recv(&mut [0]).unwrap_err().kind(),
        ErrorKind::WouldBlock
    );
}

fn only_its_own_sockets(bench: &mut Bench) {
    let (outside, inside) = (
        bench.real.join("socket"),
        bench.scratch.temporary.join("socket"),
    );
    let _outside = UnixListener::bind(&outside).unwrap();
    bench
        .confined(|| UnixStream::connect(&outside))
        .unwrap_err();
    assert_eq!(bench.refusals.take(), [Refusal::Socket(outside.clone())]);
    let _inside = bench.confined(|| UnixListener::bind(&inside)).unwrap();
    bench.confined(|| UnixStream::connect(&inside)).unwrap();

    let named = |path: &PathBuf| SocketAddr::from_abstract_name(path.to_str().unwrap()).unwrap();
    let _outside = UnixListener::bind_addr(&named(&outside)).unwrap();
    bench
        .confined(|| UnixStream::connect_addr(&named(&outside)))
        .unwrap_err();
    let name = format!("@{}", outside.display());
    assert_eq!(bench.refusals.take(), [Refusal::Socket(name.into())]);
    let _inside = bench
        .confined(|| UnixListener::bind_addr(&named(&inside)))
        .unwrap();
    bench
        .confined(|| UnixStream::connect_addr(&named(&inside)))
        .unwrap();

    bench.policy.writable.push(outside.clone());
    bench.confined(|| UnixStream::connect(&outside)).unwrap();
}

fn signals_stay_inside(bench: &mut Bench) {
    let mut command = Command::new("cat");
    let mut outside = command
        .stdin(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap();
    let pid = outside.id() as i32;
    for target in [pid, -pid] {
        bench
            .shell(&format!("kill -s KILL -- {target}"))
            .unwrap_err();
        assert_eq!(bench.refusals.take(), [Refusal::Signal(target)]);
    }
    let to_thread = || Ok(unsafe { libc::syscall(libc::SYS_tgkill, pid, pid, libc::SIGKILL) });
    assert_eq!(bench.confined(to_thread).unwrap(), -1);
    bench.refusals.take();
    let own =
        format!("kill -0 {pid}; sleep 60 & kill $!; wait $! || echo $?; trap '' TERM; kill 0");
    assert_eq!(bench.shell(&own).unwrap(), "143\n");
    assert_eq!(bench.refusals.take(), []);
    // It ends by itself, since this closes its input.
    assert!(outside.wait().unwrap().success());
}

fn no_way_around(bench: &mut Bench) {
    let error = |call: fn() -> libc::c_long| {
        let attempt = || Ok((call() < 0).then(io::Error::last_os_error));
        bench.confined(attempt).unwrap()?.raw_os_error()
    };
    let ring = || unsafe { libc::syscall(libc::SYS_io_uring_setup, 1, [0u64; 16].as_mut_ptr()) };
    let packets = || unsafe { libc::socket(libc::AF_PACKET, libc::SOCK_RAW, 0).into() };
    let raw = || unsafe { libc::socket(libc::AF_INET, libc::SOCK_RAW, libc::IPPROTO_ICMP).into() };
    assert_eq!(
        [error(ring), error(packets), error(raw)],
        [libc::ENOSYS, libc::EAFNOSUPPORT, libc::EPERM].map(Some)
    );
}
