//! Plans as people write them, rightly and wrongly.

use rota_core::Problem;
use rota_core::plan::{self, Author, Context, Draft, TaskSpec};
use rota_core::role::Roles;

fn read(text: &str) -> Result<Vec<TaskSpec>, Problem> {
    Draft::parse(text)?.validate(&Context {
        roles: &Roles::built_in(),
        author: Author::Person,
        board: Vec::new(),
        may_be_empty: false,
    })
}

#[test]
fn every_spelling_gives_the_same_plan() {
    let clean = read("tasks:\n- id: '1'\n  brief: Tea 🍵\n- id: '1.10'\n  brief: x\n  after: ['1']\n- id: 'no'\n  brief: x\n  after: ['1', '1.10']\n  files: [a.rs]\n  review: []\n  approve: true\n").unwrap();
    let spellings = [
        "---\r\n# Mine\r\ntasks:\r\n  - id: 1\r\n    brief: |\r\n      Tea 🍵\r\n  - id: 1.10\r\n    brief: x\r\n    after: 1\r\n    files:\r\n  - id: no\r\n    brief: x\r\n    after: 1, 1.10\r\n    files: a.rs\r\n    review: None\r\n    approve: Yes\r\n",
        "{\n\t\"tasks\": [{\"id\": 1, \"brief\": \"Tea \\ud83c\\udf75\"}, {\"id\": 1.10, \"brief\": \"x\", \"after\": [1], \"check\": null},\n\t{\"id\": \"no\", \"brief\": \"x\", \"after\": [1, 1.10], \"files\": \"a.rs\", \"review\": false, \"approve\": true}]\n}",
        &plan::to_yaml(&clean),
    ];
    spellings.iter().for_each(|text| assert_eq!(read(text).unwrap(), clean, "{text}"));
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let first = "tasks:\n- id: config\n  brief: x\n- id: routes\n  brief: x\n";
    let cases = [
        (
            "  after:\n  - config\n  - confg\n",
            "line 8: unknown dependency `confg`; did you mean `config`?",
        ),
        ("- id: config\n  brief: x\n", "line 6: duplicate task id `config`"),
        (
            "  after: b\n- id: b\n  brief: x\n  after: routes\n",
            "line 6: dependency cycle: routes → b → routes",
        ),
        ("  after: routes\n", "line 6: dependency cycle: routes → routes"),
        ("  review: [reveiwer]\n", "line 6: unknown role `reveiwer`; did you mean `reviewer`?"),
        (
            "  role: planner\n  continues: config\n",
            "line 7: task `routes` cannot continue `config`",
        ),
        ("  files: /etc/x\n", "line 6: `/etc/x` is not a path in the project"),
        ("- id: ../x\n  brief: x\n", "line 6: `../x` cannot be a task's id"),
        ("- id: b\n", "line 6: `brief` is missing"),
        ("  brief: y\n", "line 6: duplicate"),
        ("taks: 1\n", "line 6: unknown key `taks`; did you mean `tasks`?"),
    ];
    for (rest, expected) in cases {
        let message = read(&format!("{first}{rest}")).unwrap_err().with_hint();
        assert!(message.starts_with(expected), "{message}");
    }
    assert_eq!(read("").unwrap_err().message, "the plan is empty");
}

#[test]
fn the_largest_plan_is_read() {
    let task = |n: usize| {
        format!(
            "- {{ id: t{n}, brief: x, role: builder, review: none, check: x, files: [a, b, c, d, e, f, g, h, i, j], after: [t{}] }}\n",
            n + 1
        )
    };
    let text = format!(
        "tasks:\n{}- {{ id: t{}, brief: x }}\n",
        (1..plan::MAX_TASKS).map(task).collect::<String>(),
        plan::MAX_TASKS
    );
    assert_eq!(read(&text).unwrap().len(), plan::MAX_TASKS);
    assert!(read(&(text + "- { id: more, brief: x }")).unwrap_err().message.contains("at most"));
}
