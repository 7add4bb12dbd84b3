use super::names::looks_secret;
use super::*;

impl Known {
    fn mask(&self, text: &str) -> String {
        let masked = replace(text, &spans_of(&[self], text), MASK).into_owned();
        assert_eq!(replace(&masked, &spans_of(&[self], &masked), MASK), masked);
        masked
    }
}

/// Made up, and put together here so that no scanner takes this file for a leak.
fn generated() -> String {
    "Fake0".repeat(5)
}

const UUID: &str = "123e4567-e89b-12d3-a456-426614174000";
const HASH: &str = "0123456789abcdef0123456789abcdef01234567";

/// The command line, masked by what it gives away itself. `@@` stands for a token.
fn masked_line(line: &str) -> String {
    let (line, mut known) = (line.replace("@@", &generated()), Known::default());
    known.note_arguments(line.split(' '));
    known.mask(&line)
}

fn knowing(name: &str, value: &str) -> Known {
    let mut secrets = Known::default();
    secrets.note(name, value);
    secrets
}

#[test]
fn names_are_judged_by_their_words() {
    let secret =
        "GITHUB_TOKEN apiKey X-Api-Key Authorization PGPASSWORD DB_PWD TOKEN2 clientSecretValue";
    for name in secret.split(' ') {
        assert!(looks_secret(name), "{name}");
    }
    let plain = "PATH PWD OLDPWD MAX_TOKENS SSH_AUTH_SOCK GIT_AUTHOR_NAME TOKEN_FILE tokenFile";
    for name in plain.split(' ') {
        assert!(!looks_secret(name), "{name}");
    }
}

#[test]
fn headers_and_json_among_the_arguments_are_noted() {
    note_arguments([
        "Authorization: Bearer first-1234",
        "--header=X-Api-Key:second-1234",
        r#"{"apiKey":"third-1234"}"#,
    ]);
    assert_eq!(mask("first-1234 second-1234 third-1234"), "*** *** ***");
}

#[test]
fn a_broken_file_is_quoted_without_its_secrets() {
    let text = "{\"args\": \"y\" \"API_KEY\": \"sk-1\"}\ntoken = 'ab";
    assert_eq!(
        blank_around(text, 0),
        "{\"args\": \"y\" \"API_KEY\": \"****\"}\ntoken = '**"
    );
}

#[test]
fn a_files_arguments_headers_and_urls_are_quoted_without_their_secrets() {
    let text = r#"["--password", "hunter2", "pg://me:hunter3@db", "X-Api-Key: hunter4", "--no-auth", "stdio"]"#;
    assert_eq!(
        blank_around(text, 0),
        r#"["--password", "*******", "pg://me:*******@db", "X-Api-Key: *******", "--no-auth", "stdio"]"#
    );
}

#[test]
fn a_files_given_values_are_not_quoted() {
    for text in [
        r#"{"cmd":["s","-p","@@"],"timeout":"soon-enough" "x":1}"#,
        r#"{"cmd": "s -p @@", "timeout":"soon-enough"}"#,
        r#"{"timeout":"soon-enough","env":{"A":"@@" "B":"on"}}"#,
        r#"{"timeout":"soon-enough","reset":"@@"#,
        "timeout = 'soon-enough'\n[mcp_servers.a.env]\nA = '@@'",
    ] {
        let blanked = blank_around(&text.replace("@@", "Zqhunter22"), 0);
        assert_eq!(blanked, text.replace("@@", "**********"));
    }
}

#[test]
fn every_spelling_is_masked() {
    let value = "é\"a\\b/&\n😀z";
    let once = serde_json::to_string(value).unwrap();
    let twice = serde_json::to_string(&once).unwrap();
    let secrets = knowing("TOKEN", value);
    for (text, masked) in [
        (value, "***"),
        (&once, r#""***""#),
        (&twice, r#""\"***\"""#),
        (r#"<\u00E9\"a\\b\/\u0026\n\ud83d\ude00z>"#, "<***>"),
    ] {
        assert_eq!(secrets.mask(text), masked);
    }
    assert_eq!(knowing("KEY", "a b/c").mask("?k=a%20b%2Fc&"), "?k=***&");
}

#[test]
fn parts_that_are_quoted_alone_are_masked() {
    assert_eq!(knowing("Authorization", "Bearer abcd").mask("abcd"), "***");
    assert_eq!(knowing("DB", "pg://me:abcd@db/x").mask("me:abcd"), "me:***");
    assert_eq!(knowing("DB", "Host=x;Password=abcd").mask("abcd"), "***");
    assert_eq!(
        knowing("URL", "/?api_key=abcd&q=efgh").mask("abcd efgh"),
        "*** efgh"
    );
    let key = knowing("KEY", "{\n0123456789abcdef\n}");
    assert_eq!(key.mask("{ 0123456789abcdef }"), "{ *** }");
}

#[test]
fn overlapping_secrets_leave_nothing() {
    let mut secrets = knowing("A_KEY", "abcdef");
    secrets.note("B_KEY", "defghi");
    assert_eq!(secrets.mask("-abcdefghi-"), "-***-");
}

#[test]
fn a_cut_never_splits_a_secret() {
    let secrets = knowing("KEY", "hunter2");
    let cuts = [2, 3, 8, 9, 10].map(|at| cut_of(&[&secrets], "a hunter2 b", at));
    assert_eq!(cuts, [2, 2, 2, 9, 10]);
}

#[test]
fn switches_are_no_secrets() {
    assert_eq!(knowing("USE_AUTH", "true").mask("true"), "true");
}

#[test]
fn tokens_in_urls_and_bare_arguments_are_masked() {
    for line in [
        "https://mcp.example/s/@@/mcp",
        "--url=https://mcp.example/@@?x=1",
        "https://mcp.example/mcp?sv=2020&sig=@@",
        "https://mcp.example/mcp?code=@@",
        "https://@@@git.example/repo",
        "server @@",
        "server -k @@",
        "server --license @@",
        "server --license=@@",
    ] {
        assert_eq!(masked_line(line), line.replacen("@@", MASK, 1));
    }
    assert_eq!(masked_line(&format!("server {UUID}")), "server ***");
    assert_eq!(masked_line("server @@/@@+=="), "server ***");
    assert_eq!(knowing("URL", "http://h/?sig=a%2Bb%3D").mask("a+b="), "***");
}

#[test]
fn ordinary_arguments_are_left_alone() {
    for line in [
        &format!("server --commit {HASH} --project-id={UUID} --since {HASH} --model @@"),
        &format!("https://git.example/o/r/commit/{HASH} https://cdn.example/{HASH}.tgz"),
        &format!("uvx --from git+https://git.example/o/r@{HASH} image@sha256:{HASH}"),
        &format!("/tmp/{HASH}/db data/{UUID} {UUID}.sqlite file:///srv/{HASH}/x"),
        "npx -y @scope/server-everything@2025.11.25 getUserProfileByIdV2 x86_64-unknown-linux-gnu",
        "claude-3-5-sonnet-20241022 text-embedding-3-small 2025-01-01T10:00:00Z 127.0.0.1:8080",
        "https://api.example/v1/organizations/repositories/streamable-http?transport=streamable-http",
    ] {
        assert_eq!(masked_line(line), line.replace("@@", &generated()));
    }
}

#[test]
fn a_known_secret_is_masked_in_a_pointer_and_in_base64() {
    use base64::Engine;
    let secrets = knowing("KEY", "/a~0b/cdefgh");
    assert_eq!(
        secrets.mask("/x/~1a~00b~1cdefgh/y /a~0b/cdefgh"),
        "/x/***/y ***"
    );
    for user in ["me:", "you:", "them:"] {
        let login = base64::engine::general_purpose::STANDARD.encode(format!("{user}/a~0b/cdefgh"));
        let masked = secrets.mask(&login);
        assert!(masked.contains(MASK) && masked.len() <= 15, "{masked}");
    }
}

#[test]
fn credentials_are_masked_by_their_shape_at_any_depth_of_json() {
    let (token, nobody) = (generated(), Known::default());
    let jwt = format!("ey{0}.ey{0}.{token}", format_args!("J{token}"));
    let keys = ["sk-", "ghp_", "xoxb-", "AKIA"].map(|prefix| format!("{prefix}{token}"));
    let shaped = keys.iter().chain([&jwt]).map(|key| ("key:\n@@, ok", key));
    let named = [
        "Bearer @@",
        "pg://me:@@@db/x",
        "https://files.example/a?sv=1&sig=@@&x=1",
        "post to https://hooks.chat.example/services/T01/B02/@@.",
        "https://chat.example/api/webhooks/123456789012345678/@@",
        "API_KEY=@@ is set",
        "Authorization: Basic @@",
        "{'api_key': '@@'}",
    ];
    let key_block = format!(
        "-----BEGIN PRIVATE {0}-----@@-----END PRIVATE {0}-----",
        "KEY"
    );
    let (lines, password) = (format!("\n{token}\n{token}\n"), r#"a \"b\" c\\"#.to_owned());
    let others = [
        (&*key_block, &lines),
        (r#"{"password": "@@", "a": "b"}"#, &password),
    ];
    for (text, secret) in shaped.chain(named.map(|text| (text, &token))).chain(others) {
        let mut pair = [secret, MASK].map(|part| text.replacen("@@", part, 1));
        for _ in 0..3 {
            assert_eq!(nobody.mask(&pair[0]), pair[1]);
            pair = pair.map(|text| serde_json::to_string(&text).unwrap());
        }
    }
}

#[test]
fn ordinary_replies_are_left_alone() {
    for text in [
        &format!(r#"{{"id":"{UUID}","sha":"{HASH}","key":"{HASH}","nextPageToken":"{HASH}"}}"#),
        &format!("https://git.example/o/react-hooks/pull/{HASH}?page_token={HASH}"),
        r#"{"progressToken":"token-1","token":"USDC","auth":"oauth2","password":{"type":"string"}}"#,
        r#"{"token_endpoint":"https://a.example/token","secretName":"database","max_tokens":"1000"}"#,
        r#"Bearer resource_metadata="https://a.example:8443/x", mail me@a.example"#,
        "task-list-all-open-items sk-learn-model-selection highs_and_lows_of_the_day npm_config_user_agent",
        "token: expired; pass `--var api_key=VALUE`; https://a.example/{id}?api_key={api_key}",
        "https://docs.example/webhooks/getting-started-with-events",
    ] {
        assert_eq!(Known::default().mask(text), text);
    }
}

#[test]
fn a_cut_keeps_a_secret_with_the_name_that_gives_it_away() {
    let text = "see /a?sig=abcdefgh now";
    let cuts = [6, 9, 11, 18, 19].map(|at| cut_of(&[], text, at));
    assert_eq!(cuts, [6, 6, 6, 6, 19]);
}

fn given(value: &str) -> Known {
    let mut private = Private::default();
    private.note("SETTING", value);
    private.values
}

#[test]
fn a_given_value_is_masked_unless_it_is_plainly_harmless() {
    let private = "Zqhunter22 hunter2 correct-horse correcthorse 4111111111111111 078-05-1120 me@a.example \
        https://a.example/x Zq/hunter22 /Zq8hunter22/x+y eu-central-1 http://me:pw@localhost/ http://localhost/?k=1 \
        /services/T01/Zqhunter22abcd /k/Zq8x7Kp2Lm9";
    for value in private
        .split(' ')
        .chain(["./run.sh -p x", "two words and more"])
    {
        assert_eq!(given(value).mask(&format!("x{value}x")), "x***x", "{value}");
    }
    let harmless = "production DEBUG London true read-only utf-8 8080 -1.5 30000ms 1.22.3 2025-11-25 127.0.0.1:8080 \
        /srv/db2/a1.sqlite ./out2/x ~/notes ${tmp}/s1.json C:\\Users\\me notes.db application/json streamable-http \
        http://localhost:8080/api/v1 /usr/bin:/bin";
    for value in harmless.split(' ') {
        assert_eq!(given(value).mask(value), value);
    }
    let folder = tempfile::tempdir().unwrap();
    let spaced = folder.path().join("my server2x9").join("Notes2026x");
    std::fs::create_dir_all(&spaced).unwrap();
    let spaced = spaced.to_str().unwrap();
    assert_eq!(given(spaced).mask(spaced), spaced);
}

#[test]
fn the_password_of_any_connection_string_is_masked_alone() {
    for template in [
        "postgres://app:PW@db/app",
        "Server=db;User Id=app;Password=PW",
        "Pwd={PW};Server=db",
        "host=db user=app password='PW' port=5432",
        "app:PW@tcp(db:3306)/app",
        "jdbc:oracle:thin:app/PW@db:1521/x",
        r#"{"db":{"user":"app","password":"PW"}}"#,
    ] {
        for password in ["Zqhunter22", "swordfish", "Zq/hun:ter", "p@ss#w0rd"] {
            let known = given(&template.replace("PW", password));
            let masked = known.mask(&format!("user app, port 5432: <{password}>"));
            assert_eq!(masked, "user app, port 5432: <***>", "{template}");
        }
    }
    assert_eq!(given("db|app|x Zqhunter22,5432").mask("Zqhunter22"), "***");
    assert_eq!(given("A=1;Password=two words").mask("two words"), "***");
    assert_eq!(given("pg://a:Zq%2Fhun@db").mask("Zq/hun"), "***");
}

#[test]
fn a_given_value_is_masked_escaped_and_shortened() {
    let known = given("a b&'é\\<z");
    for spelling in [
        "a+b%26%27%C3%A9%5C%3Cz",
        r"a b&amp;&#x27;é\&lt;z",
        r"a b&\'\xc3\xa9\\<z",
        r"a b&'\''é\<z",
    ] {
        assert_eq!(known.mask(spelling), MASK);
    }
    assert_eq!(given("a&lt;b%5Cc~0").mask("a&lt;b%5Cc~0"), MASK);
    let known = given("key_9fK2mQ7xL4pZ8wR1tY6uB3");
    assert_eq!(known.mask("'key_9fK2mQ7xL4...R1tY6uB3'"), "'key_***...***'");
}

#[test]
fn a_list_of_words_is_masked_only_as_a_whole() {
    let known = given("list_notes,create_note");
    assert_eq!(
        known.mask("`list_notes` of list_notes,create_note"),
        "`list_notes` of ***"
    );
}

#[test]
fn a_command_shows_its_program_subcommands_options_and_paths() {
    for (typed, shown) in [
        ("server -u app -p swordfish", "server -u *** -p ***"),
        (
            "server -pZqhunter22 --port=80 -jar a.jar",
            "server -p*** --port=*** -jar a.jar",
        ),
        (
            "server serve-stdio app correct-horse Zq22",
            "server serve-stdio app *** ***",
        ),
        (
            "server -m hunter22 --db=/srv/a1.db",
            "server -m *** --db=/srv/a1.db",
        ),
        (
            "server rows 100000 1.5s --pin 1234 4111111111111111",
            "server rows 100000 1.5s --pin *** ***",
        ),
        ("env A_B=c server pg://a:b@c", "env A_B=*** server ***"),
        ("python3 -m my_server2 -m x", "python3 -m my_server2 -m ***"),
        (
            "npx -y @scope/server-x@1.2.0 /srv",
            "npx -y @scope/server-x@1.2.0 /srv",
        ),
        ("uvx server-git==1.0 hunter22", "uvx server-git==1.0 ***"),
        (
            "uv run --directory ${tmp} s3-server",
            "uv run --directory ${tmp} s3-server",
        ),
        (
            "docker run -e A -e B=c --rm -i notes:1.0 k1",
            "docker run -e A -e B=*** --rm -i notes:1.0 ***",
        ),
        ("server --s3-key --Zq8x7Kp2", "server --s3-key --***"),
        ("server --key ${env.KEY}", "server --key ${env.KEY}"),
    ] {
        let words: Vec<&str> = typed.split(' ').collect();
        assert_eq!(shown_command(&words, true).join(" "), shown);
    }
    assert_eq!(
        shown_command(&["sh", "-c", "./server serve"], true),
        ["sh", "-c", MASK]
    );
}

#[test]
fn the_values_in_a_script_are_masked_and_its_programs_are_not() {
    let mut private = Private::default();
    let script = "PGPASSWORD=swordfish exec python3 server.py -p hunter2";
    private.note_command(&["sh", "-c", script], true);
    let masked = private.values.mask("python3 server.py: swordfish hunter2");
    assert_eq!(masked, "python3 server.py: *** ***");
}

#[test]
fn a_word_of_a_script_does_not_mask_the_name_of_a_tool() {
    note_script("mkdir -p prerequisites && touch accomplishments Zq8x7Kp2Lm9");
    let names = "check_prerequisites listAll_accomplishments get_Zq8x7Kp2Lm9";
    assert_eq!(mask(names), "check_*** listAll_*** get_***");
    let listed: Vec<_> = names.split(' ').map(str::to_owned).collect();
    note_tool_names(&listed);
    assert_eq!(
        mask(names),
        "check_prerequisites listAll_accomplishments get_***"
    );
}

#[test]
fn each_private_example_has_a_variable_of_its_own() {
    let mut private = Private::default();
    private.note_example("login.password", &"swordfish".into());
    private.note_example("to", &r#"["a@b.example", "c@d.example", "alice"]"#.into());
    let variables = ["swordfish", "a@b.example", "c@d.example", "alice"]
        .map(|value| private.variable_for(value));
    assert_eq!(
        variables,
        [
            Some("EXAMPLE_LOGIN_PASSWORD"),
            Some("EXAMPLE_TO"),
            Some("EXAMPLE_TO_2"),
            None
        ]
    );
}

#[test]
fn the_contents_of_resources_are_left_out_of_whole_and_broken_messages() {
    for (message, shown) in [
        (
            r#"{"result":{"contents":[{"text":"a\"b","uri":"u","mimeType":5}]}}"#,
            r#"{"result":{"contents":[{"text":"(4 bytes left out)","uri":"u","mimeType":5}]}}"#,
        ),
        (
            r#"{"result":{"contents":["ab",{"data":"c"}]},"id":"i"}"#,
            r#"{"result":{"contents":["(2 bytes left out)",{"data":"(1 bytes left out)"}]},"id":"i"}"#,
        ),
        (
            r#"{"contents":[{"text":{"a":[1]},"blob":12}]}"#,
            r#"{"contents":[{"text":{(7 bytes left out)},"blob":(2 bytes left out)}]}"#,
        ),
        (
            r#"[{"resource":{"text":"ab"}},{"text":"kept"}]"#,
            r#"[{"resource":{"text":"(2 bytes left out)"}},{"text":"kept"}]"#,
        ),
        (
            r#"it's "odd: {"contents":[{"text":"a "b" c"}]}"#,
            r#"it's "odd: {"contents":[{"text":"(11 bytes left out)""#,
        ),
        (
            r#"{"contents":[{"text":"é"#,
            r#"{"contents":[{"text":"(2 bytes left out)""#,
        ),
        (
            "{'contents': [{'text': 'ab'}]}",
            "{'contents': [{'text': '(2 bytes left out)'}]}",
        ),
    ] {
        assert_eq!(contents::leave_out(message), shown);
        assert_eq!(contents::leave_out(shown), shown);
    }
    let tool_result =
        r#"{"result":{"structuredContent":{"contents":"a","resource":"b","text":"c"}}}"#;
    assert_eq!(contents::leave_out(tool_result), tool_result);
}

proptest::proptest! {
    #![proptest_config(crate::fuzz::config())]

    #[test]
    fn no_text_makes_leaving_out_panic(text in r#"("contents"|"text"|"result"|[\[\]{}:,"'\\ é1]){0,24}"#) {
        let message = format!(r#"{{"result":{{"contents":[{{"text":"private"}},{text}"#);
        contents::leave_out(&text);
        contents::leave_out_of_reply(&text);
        proptest::prop_assert!(!contents::leave_out(&message).contains("private"));
    }
}
