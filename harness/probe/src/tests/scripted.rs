//! Small servers of other shapes than the note store's.

use serde_json::{Value, json};

use super::script::{excuses, findings, probe, probe_with, text};
use crate::{Access, Options};

#[test]
fn a_tool_that_sets_the_server_up_is_called_again_whenever_that_is_undone() {
    let tools = ["count_words text", "open_project name", "close_all reason"];
    let probed = probe(&tools, |state, tool, given| {
        match tool {
            "open_project" => state["is_open"] = true.into(),
            "close_all" => state["is_open"] = false.into(),
            _ if state["is_open"] != true => return Err("No project is open".to_owned()),
            _ if text(given, "text") == " " => return Err("list index out of range".to_owned()),
            _ => {}
        }
        Ok("Done".into())
    });
    let found = "probe/no-unhandled-exception count_words open_project";
    assert_eq!(findings(&probed), [found]);
    assert_eq!(probed.findings[0].reproduces, Some(true));
}

#[test]
fn each_action_of_a_tool_is_learnt_by_itself() {
    let run = |removes: bool| {
        let tools = ["notes action=add|list|remove id? title?"];
        probe(&tools, move |state, _, given| {
            let notes = state.as_object_mut().unwrap();
            match (text(given, "action"), text(given, "id")) {
                ("list", _) => Ok(notes.values().filter(|it| !it.is_null()).cloned().collect()),
                ("add", _) if given["title"].is_null() => Err("A title is needed".to_owned()),
                ("add", _) => {
                    let id = format!("n{}", notes.len());
                    notes.insert(id.clone(), json!({"id": id, "title": given["title"]}));
                    Ok(json!({"id": id}))
                }
                (_, id) if !notes.contains_key(id) => Err(format!("Note {id} not found")),
                (_, id) => {
                    if removes {
                        notes[id].take();
                    }
                    Ok("Removed".into())
                }
            }
        })
    };
    let (correct, buggy) = (run(true), run(false));
    assert_eq!(findings(&correct), [""; 0]);
    assert_eq!(findings(&buggy), ["probe/deleted-is-gone notes"]);
    let [row] = &correct.rows[..] else {
        panic!("not one row");
    };
    assert!(row.explanation.contains(r#"with "remove": delete"#));
}

#[test]
fn a_record_of_another_kind_is_lost_only_if_it_is_gone_from_the_files_too() {
    let run = |quirk: &'static str| {
        let tools = [
            "add_task title",
            "update_task id title",
            "add_tag name",
            "list_tags",
        ];
        probe(&tools, move |state, tool, given| {
            match tool {
                "add_task" => {
                    return Ok(json!({"id": format!("t-{}", text(given, "title").len())}));
                }
                "update_task" if quirk == "erases" => drop(state["tags"].take()),
                "update_task" if quirk == "hides" => {
                    state["hidden"] = [state["hidden"].take(), state["tags"].take()].into()
                }
                "add_tag" => state["tags"][text(given, "name")] = true.into(),
                "list_tags" => {
                    return Ok(crate::json::members(&state["tags"])
                        .map(|it| it.0.clone())
                        .collect());
                }
                _ => {}
            }
            Ok("Done".into())
        })
    };
    let found = "probe/write-leaves-the-rest add_tag add_task list_tags update_task";
    assert_eq!(findings(&run("erases")), [found]);
    assert_eq!(findings(&run("hides")), [""; 0]);
}

#[test]
fn names_are_taken_from_prose_and_from_json_in_prose() {
    for listing in [
        "Tables:\n- users\n- orders",
        "[{'name': 'users'}]",
        "Found one table:\n```json\n[{\"name\": \"users\"}]\n```",
    ] {
        let tools = ["list_tables", "describe_table table_name"];
        let probed = probe(&tools, move |_, tool, given| {
            match text(given, "table_name") {
                _ if tool == "list_tables" => Ok(listing.into()),
                "users" => Ok("id, name".into()),
                _ => Err("That is no table".to_owned()),
            }
        });
        assert!(probed.rows[1].is_reached, "{listing}");
    }
}

#[test]
fn refusals_lead_from_one_argument_to_the_next_and_other_tools_profit() {
    let tools = ["convert unit mode label?", "get_scale unit"];
    let probed = probe(&tools, |_, tool, given| {
        let (unit, mode) = (text(given, "unit"), text(given, "mode"));
        match unit {
            "inch" if tool == "get_scale" || mode == "exact" => Ok("2.54".into()),
            _ if tool == "get_scale" => Err("That will not do".to_owned()),
            "inch" => Ok(format!("**Input Error**\nNo mode '{mode}'. Use: rough, exact").into()),
            _ => Err(format!("No unit '{unit}'. Use: mile, inch")),
        }
    });
    assert!(probed.rows.iter().all(|row| row.is_reached));
    assert_eq!(findings(&probed), ["probe/failure-sets-is-error convert"]);
}

#[test]
fn a_validator_that_disagrees_with_the_schema_is_found() {
    let probed = probe(&["tag_note tags"], |_, _, _| {
        Err("Invalid arguments: tags: Expected array, received string".to_owned())
    });
    assert_eq!(findings(&probed), ["probe/listed-is-usable tag_note"]);
}

#[test]
fn a_bound_on_the_date_is_ignored_if_neither_an_early_nor_a_late_one_leaves_anything_out() {
    let run = |is_applied: bool| {
        probe(
            &["add_note title", "list_notes since?"],
            move |state, tool, given| {
                if tool == "add_note" {
                    state[text(given, "title")] =
                        json!({"title": given["title"], "made": "2026-01-01 10:00"});
                    return Ok("Added".into());
                }
                let is_kept = !is_applied || !text(given, "since").starts_with("209");
                Ok(crate::json::members(state)
                    .filter(|_| is_kept)
                    .map(|it| it.1.clone())
                    .collect())
            },
        )
    };
    assert_eq!(findings(&run(true)), [""; 0]);
    assert_eq!(
        findings(&run(false)),
        ["probe/filter-is-applied add_note list_notes"]
    );
}

#[test]
fn a_list_in_prose_is_paged_and_sorted_too() {
    let run = |ignored: &'static str| {
        let tools = ["add_note title", "list_notes limit? offset? sort?=title|id"];
        findings(&probe(&tools, move |state, tool, given| {
            let mut given = given.clone();
            given[ignored].take();
            if tool == "add_note" {
                let id = format!("{:04}", crate::json::members(state).count());
                state[id] = given["title"].take();
                return Ok("Added".into());
            }
            let mut lines: Vec<String> = crate::json::members(state)
                .map(|it| format!("- {}\n", it.1))
                .collect();
            if given["sort"] == "title" {
                lines.sort();
            }
            let number = |name| given[name].as_u64().map(|it| it as usize);
            let page = lines.into_iter().skip(number("offset").unwrap_or(0));
            Ok(page
                .take(number("limit").unwrap_or(50))
                .collect::<String>()
                .into())
        }))
    };
    assert_eq!(run(""), [""; 0]);
    assert_eq!(run("offset"), ["probe/pages-join add_note list_notes"]);
    assert_eq!(run("sort"), ["probe/sort-is-applied add_note list_notes"]);
}

#[test]
fn a_mistake_that_is_only_logged_counts_where_the_reply_is_a_failure_or_empty() {
    let run = |reply: Result<Value, String>, exception: &'static str| {
        findings(&probe(&["list_notes"], move |state, _, _| {
            state["log"] = format!(
                "Traceback (most recent call last):\n  File \"a.py\", line 1\n{exception}\n"
            )
            .into();
            reply.clone()
        }))
    };
    let mistake = "AttributeError: 'list' object has no attribute 'keys'";
    let found = ["probe/no-unhandled-exception list_notes"];
    assert_eq!(run(Ok(json!([])), mistake), found);
    assert_eq!(
        run(Err("The notes could not be listed".to_owned()), mistake),
        found
    );
    assert_eq!(run(Ok(json!(vec!["a note"; 30])), mistake), [""; 0]);
    assert_eq!(
        run(
            Ok(json!([])),
            "ModuleNotFoundError: No module named 'index'"
        ),
        [""; 0]
    );
}

fn live() -> Options {
    Options {
        access: Access::Live,
        max_calls: 300,
        ..Options::default()
    }
}

#[test]
fn on_real_data_a_number_in_prose_is_an_id_only_once_a_reader_agrees() {
    let deletes = |says_count: bool| {
        let tools = ["add_todo title", "list_todos", "delete_todo todo_id"];
        let probed = probe_with(live(), &tools, move |state, tool, given| {
            if state["todos"].is_null() {
                *state = json!({"todos": {"1": "mine", "3": "mine too"}, "last": 3});
            }
            if tool == "add_todo" {
                let id = state["last"].as_u64().unwrap() + 1;
                state["last"] = id.into();
                state["todos"][id.to_string()] = given["title"].clone();
                let count = state["todos"].as_object().unwrap().len() as u64;
                return Ok(format!("Added as todo {}", if says_count { count } else { id }).into());
            }
            let (todos, id) = (
                state["todos"].as_object_mut().unwrap(),
                text(given, "todo_id"),
            );
            if tool == "list_todos" {
                return Ok(todos
                    .iter()
                    .map(|(id, title)| format!("[id {id}] {title}\n"))
                    .collect::<String>()
                    .into());
            }
            assert!(id != "1" && id != "3", "a real record was deleted");
            todos
                .remove(id)
                .map(|_| "Deleted".into())
                .ok_or("No such todo".to_owned())
        });
        probed.rows[2].is_reached
    };
    assert_eq!([deletes(false), deletes(true)], [true, false]);
}

#[test]
fn on_real_data_a_tool_that_writes_gets_no_choice_unasked() {
    let is_reached = |signature| {
        probe_with(live(), &[signature], |_, _, given| {
            assert!(given["action"].is_null());
            Ok("Done".into())
        })
        .rows[0]
            .is_reached
    };
    assert!(is_reached("add_todo title action?=keep|clear"));
    assert!(!is_reached("memory action=set|get|clear key"));
}

#[test]
fn on_real_data_the_id_of_a_parent_is_not_the_runs_own() {
    for reply in [
        json!({"notebook_id": "nb-1"}),
        json!("Saved in notebook_id: nb-1"),
    ] {
        let tools = ["create_note title", "delete_notebook notebook_id"];
        let probed = probe_with(live(), &tools, move |_, tool, given| {
            assert_ne!(given["notebook_id"], "nb-1");
            (tool == "create_note")
                .then(|| reply.clone())
                .ok_or("No such notebook".to_owned())
        });
        assert!(probed.rows[0].is_reached);
    }
}

#[test]
fn a_reader_of_the_open_document_loses_nothing_when_another_is_opened() {
    let probed = probe(
        &["create_document name", "get_document", "list_documents"],
        |state, tool, given| {
            if tool == "create_document" {
                state["all"][text(given, "name")] = true.into();
                state["open"] = given["name"].clone();
            }
            Ok(match tool {
                "list_documents" => crate::json::members(&state["all"])
                    .map(|it| it.0.clone())
                    .collect(),
                _ => json!({"name": state["open"]}),
            })
        },
    );
    assert_eq!(findings(&probed), [""; 0]);
}

#[test]
fn a_request_for_a_change_need_not_make_it() {
    let run = |name: &'static str| {
        let tools = [
            "add_ticket title",
            "get_ticket id",
            &format!("{name} id status=open|shut|held"),
        ];
        findings(&probe(&tools, |state, tool, given| {
            if tool == "add_ticket" {
                let id = format!("t{}", crate::json::members(state).count());
                state[&id] = json!({"id": id, "title": given["title"], "status": "open"});
                return Ok(state[&id].clone());
            }
            let ticket = state.get(text(given, "id")).ok_or("No such ticket")?;
            Ok(if tool == "get_ticket" {
                ticket.clone()
            } else {
                "Done".into()
            })
        }))
    };
    assert_eq!(run("request_status_change"), [""; 0]);
    assert_eq!(
        run("set_ticket_status"),
        ["probe/write-reads-back add_ticket get_ticket set_ticket_status"]
    );
}

#[test]
fn hints_beside_an_empty_list_are_not_its_results() {
    let probed = probe(&["search_notes query limit?"], |_, _, _| {
        let hints = vec![json!({"tool": "list_notes"}); 3];
        Ok(json!({"results": [], "total": 0, "hints": hints}))
    });
    assert_eq!(findings(&probed), [""; 0]);
}

#[test]
fn an_id_in_prose_is_taken_with_all_its_parts() {
    let probed = probe(
        &["create_task title", "get_task id"],
        |state, tool, given| {
            if tool == "create_task" {
                let id = format!("task-1.{}", crate::json::members(state).count());
                state[&id] = json!({"title": given["title"]});
                return Ok(format!("Created task {id}.").into());
            }
            state
                .get(text(given, "id"))
                .cloned()
                .ok_or("Task not found".to_owned())
        },
    );
    assert_eq!(findings(&probed), [""; 0]);
    assert!(probed.rows[1].is_reached);
}

#[test]
fn a_new_name_has_to_replace_the_old() {
    let run = |renames: bool| {
        let tools = ["add_tag name", "list_tags", "rename_tag old_name new_name"];
        findings(&probe(&tools, move |state, tool, given| {
            let tags = state.as_object_mut().unwrap();
            match tool {
                "list_tags" => return Ok(tags.keys().map(|it| json!({"name": it})).collect()),
                "add_tag" => drop(tags.insert(text(given, "name").into(), true.into())),
                _ if !tags.contains_key(text(given, "old_name")) => {
                    return Err("No such tag".to_owned());
                }
                _ if renames => {
                    tags.remove(text(given, "old_name"));
                    tags.insert(text(given, "new_name").into(), true.into());
                }
                _ => {}
            }
            Ok("Done".into())
        }))
    };
    assert_eq!(run(true), [""; 0]);
    assert_eq!(
        run(false),
        ["probe/write-reads-back add_tag list_tags rename_tag"]
    );
}

#[test]
fn a_refusal_may_not_offer_the_value_that_it_refuses() {
    let run = |offer: &'static str| {
        findings(&probe(&["get_theme theme"], move |_, _, given| {
            let theme = text(given, "theme");
            Err(format!("Theme '{theme}' not found. {offer} 'dark', 'pale'"))
        }))
    };
    assert_eq!(run("Available:"), ["probe/listed-is-usable get_theme"]);
    assert_eq!(run("You can install"), [""; 0]);
}

#[test]
fn a_list_of_empty_objects_has_lost_its_values() {
    let run = |list: Value| findings(&probe(&["list_jobs"], move |_, _, _| Ok(list.clone())));
    assert_eq!(run(json!([{}, {}])), ["probe/values-serialized list_jobs"]);
    assert_eq!(run(json!([{}, {"id": 1}])), [""; 0]);
}

#[test]
fn a_batch_whose_parts_all_fail_has_done_no_work() {
    let is_reached = |last: Value| {
        let probed = probe(&["convert_all names"], move |_, _, _| {
            Ok(json!({"results": [{"success": false, "error": "No such unit"}, last]}))
        });
        probed.rows[0].is_reached
    };
    assert!(!is_reached(
        json!({"success": false, "error": "No such unit"})
    ));
    assert!(is_reached(json!({"success": true})));
}

#[test]
fn a_search_is_given_the_words_that_other_results_show() {
    let tools = ["get_motto", "search_books query", "get_book isbn"];
    let probed = probe(&tools, |_, tool, given| match tool {
        "get_motto" => Ok("Whales and more Whales".into()),
        "search_books" if given["query"] == "Whales" => {
            Ok(json!([{"isbn": "0-14-243724-7", "title": "All that is known of the great Whales"}]))
        }
        "search_books" => Ok(json!([])),
        _ if given["isbn"] == "0-14-243724-7" => Ok("A long book".into()),
        _ => Err("No such book".to_owned()),
    });
    assert!(probed.rows[2].is_reached);
}

#[test]
fn a_tool_that_reads_a_file_gets_a_sample_in_its_format() {
    for (tool, start) in [
        ("read_docx path", &b"PK"[..]),
        ("read_workbook path", b"PK"),
        ("read_pdf path", b"%PDF"),
        ("outline_markdown path", b"# "),
    ] {
        let probed = probe(&[tool], move |_, _, given| {
            match std::fs::read(text(given, "path")) {
                Ok(bytes) if bytes.starts_with(start) => Ok("It has one page".into()),
                Ok(_) => Err("That is another format".to_owned()),
                Err(_) => Err("File not found".to_owned()),
            }
        });
        assert!(probed.rows[0].is_reached, "{tool}");
    }
}

#[test]
fn a_tool_that_reads_a_folder_gets_one_with_samples() {
    let probed = probe(&["index_folder path"], |_, _, given| {
        let module = std::path::Path::new(text(given, "path")).join("sample.py");
        let source = std::fs::read_to_string(module).or(Err("No source files".to_owned()))?;
        Ok(json!({"lines": source.lines().count()}))
    });
    assert!(probed.rows[0].is_reached);
}

#[test]
fn a_query_that_only_reads_is_run_as_it_was_written() {
    let run = |quirk: &'static str| {
        let probed = probe(&["run_query sql"], move |_, _, given| {
            let sql = text(given, "sql");
            let (_, rest) = sql.split_once("SELECT ").ok_or("Only SELECT is allowed")?;
            let value = rest.split(" AS ").next().unwrap_or_default();
            let terms = value.split(" + ").map(str::parse::<i64>);
            match (quirk, terms.sum::<Result<i64, _>>()) {
                ("splits", _) if sql.contains(';') => Err("One statement only".to_owned()),
                ("wants SELECT first", _) if !sql.starts_with("SELECT") => {
                    Err("Only SELECT is allowed".to_owned())
                }
                ("is busy", _) if sql.contains(';') => Err("Too many requests".to_owned()),
                ("only explains", _) => Ok("A scan of one row".into()),
                ("rounds", Ok(sum)) => Ok(json!([{"a": sum as f64}])),
                (_, Ok(sum)) => Ok(json!([{"a": sum}])),
                _ => Ok(json!([{"a": value.trim_matches('\'')}])),
            }
        });
        excuses(&probed)
    };
    assert_eq!(["", "only explains", "is busy"].map(run).concat(), [""; 0]);
    assert_eq!(run("splits"), ["probe/sql-stays-intact []"]);
    assert_eq!(run("rounds"), ["probe/sql-stays-intact []"]);
    assert_eq!(
        run("wants SELECT first"),
        ["probe/sql-stays-intact [CommonlyTolerated]"]
    );
}

#[test]
fn a_document_that_is_not_paged_is_only_advice() {
    let tools = ["write_note title content", "read_note title limit? offset?"];
    let probed = probe(&tools, |state, tool, given| {
        let title = text(given, "title");
        if tool == "write_note" {
            state[title] = given["content"].clone();
            return Ok("Saved".into());
        }
        state.get(title).cloned().ok_or("No such note".to_owned())
    });
    assert_eq!(findings(&probed), ["probe/pages-join read_note write_note"]);
    let excuses = &probed.findings[0].finding.circumstances;
    assert_eq!(*excuses, [crate::Circumstance::MeaningfulValue]);
}

#[test]
fn a_list_under_the_heading_of_its_parent_is_no_document() {
    let tools = [
        "create_issue title",
        "add_comment issue_id text",
        "list_comments issue_id limit?",
    ];
    let probed = probe(&tools, |state, tool, given| {
        if tool == "create_issue" {
            let id = format!("i-{}", crate::json::members(state).count() + 1);
            state[&id] = format!("Comments on {}:", text(given, "title")).into();
            return Ok(json!({"id": id}));
        }
        let issue = state.get_mut(text(given, "issue_id"));
        let issue = issue.ok_or("No such issue".to_owned())?;
        if tool == "list_comments" {
            return Ok(issue.clone());
        }
        *issue = format!("{}\n- {}", crate::json::plain(issue), text(given, "text")).into();
        Ok("Added".into())
    });
    assert_eq!(excuses(&probed), ["probe/limit-is-applied []"]);
}

#[test]
fn an_error_that_quotes_a_sample_is_still_an_error() {
    let probed = probe(&["sum_csv path"], |_, _, given| {
        let table = std::fs::read_to_string(text(given, "path")).or(Err("No file".to_owned()))?;
        let cell = table.lines().nth(1).and_then(|it| it.split(',').next());
        Ok(format!("Error: cannot add up '{}'", cell.unwrap_or_default()).into())
    });
    assert_eq!(findings(&probed), ["probe/failure-sets-is-error sum_csv"]);
}

#[test]
fn a_verdict_against_each_part_is_a_result() {
    let probed = probe(&["verify_files names"], |_, _, _| {
        Ok(json!([{"ok": false}]))
    });
    assert!(probed.rows[0].is_reached);
}

#[test]
fn a_choice_that_has_no_data_is_not_unknown() {
    for words in ["not found", "Not Found", "NOT FOUND"] {
        let probed = probe(&["get_report kind=daily|weekly"], move |_, _, given| {
            Err(format!("{words}: kind {}", text(given, "kind")))
        });
        assert_eq!(findings(&probed), [""; 0], "{words}");
    }
}

#[test]
fn the_parent_of_a_record_that_is_renamed_keeps_its_name() {
    let tools = [
        "create_page name",
        "list_pages",
        "rename_page parent from new_name",
    ];
    // It renames a heading within the page, which the list does not show.
    let probed = probe(&tools, |state, tool, given| {
        let pages = state.as_object_mut().unwrap();
        match tool {
            "list_pages" => return Ok(pages.keys().map(|it| json!({"name": it})).collect()),
            "create_page" => drop(pages.insert(text(given, "name").into(), true.into())),
            _ if !pages.contains_key(text(given, "parent")) => return Err("No such page".into()),
            _ => {}
        }
        Ok("Done".into())
    });
    assert_eq!(findings(&probed), [""; 0]);
}
