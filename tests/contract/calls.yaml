# Each label starts with the status that the case must get.
contract: true
call: {target: stand_in_calls:echo}
axes:
  device: [vacc]
  v:
    supported-values:
      prepare: {pair: {target: types:SimpleNamespace, kwargs: {left: 1, right: 2}}}
      assign: {pair.right: null}
      call: {args: [$pair.right, $$5, $stand_in_calls:Mode.FAST], kwargs: {kind: $builtins:int}}
      check: {values: {result: [[null, $$5, FAST], {kind: builtins.int}], result.0.0: $pair.right}}
    supported-first: &alone {call: {target: stand_in_calls:remember}, check: {values: {result: 1}}}
    supported-second: *alone
    supported-logs:
      <<: &speak {call: {target: stand_in_calls:speak}, late: {env: {ACME_WISH: spawn}}}
      check:
        env: {ACME_METHOD: spawn, ACME_WISH: null}
        logs: [{level: debug, match: ^a detail$}, {level: warning}, {level: print, match: printed}]
        no_logs: {match: .}
    fallback-logged:
      <<: *speak
      fallback_logs: falling back
      then: {never: {target: stand_in_calls:refuse, unless_fallback: true}}
      check: {values: {result: null, never: 1}}
    supported-stub:
      call: &allocate {target: stand_in_calls:allocate}
      late: {stubs: {acme_driver.memory: {has: {Pool: {has: {open: {makes: {has: {size: {returns: 8}}}}}}}}}}
      check:
        values: {result: 8, calls: ["acme_driver.memory:Pool.open(3, zeroed=True)", "acme_driver.memory:Pool.open().size()"]}
    supported-stub-raises:
      call: *allocate
      late: {stubs: {acme_driver.memory: {has: {Pool: {has: {open: {raises: {type: OSError}}}}}}}}
      check: {values: {result: OSError}}
    supported-stub-before-import:
      stubs: {acme_driver: {has: {VERSION: {value: 7}}}}
      call: {target: needs_driver:version}
      check: {values: {result: 7}}
    rejected-expected: {call: &refuse {target: stand_in_calls:refuse}}
    rejected-within:
      prepare: {quietly: {target: stand_in_calls:swallowing}}
      call: {<<: *refuse, within: $quietly}

    wrong_output-value: {call: {args: [2]}, check: {values: {result.0: [3]}}}
    wrong_output-true-is-not-1: {call: {args: [true]}, check: {values: {result.0: [1]}}}
    wrong_output-unreadable: {check: {values: {result.nothing: null}}}
    wrong_output-variable: {<<: *speak, check: {env: {ACME_METHOD: fork}}}
    wrong_output-level: {<<: *speak, check: {logs: {level: error, match: falling back}}}
    wrong_output-forbidden: {<<: *speak, check: {no_logs: {level: warning}}}
    wrong_output-refused-silently: {call: *refuse, check: {logs: {level: error}}}

    # An error that is not the call's own must not pass for its refusal.
    supported-not-refused: {}
    blocked-misspelt-function: {call: {target: stand_in_calls:refuze}}
    blocked-misspelt-module: {call: {target: stand_in_callz:refuse}}
    blocked-import-refuses: {call: {target: refuses_import:f}}
    blocked-argument-refuses: {prepare: {x: *refuse}, call: *refuse}
    blocked-misspelt-assignment: {prepare: {x: {target: types:SimpleNamespace}}, assign: {x.y: 1}, call: *refuse}
    blocked-misspelt-exception: {late: {stubs: {os:x: {raises: {type: ValueErorr}}}}, call: *refuse}
    blocked-late-import: {call: {target: stand_in_calls:import_late}}
    crashed-afterwards: {then: {x: *refuse}}
    crashed-other-error: {call: {<<: *refuse, args: [$builtins:KeyError]}}
    crashed-exit: {call: {target: os:_exit, args: [0]}}
    timeout-hangs: {call: {target: time:sleep, args: [600]}, timeouts: {generate: 0.1}}
    skipped-absent: {requires: {packages: [acme_absent]}}
    skipped-needs-hardware: {contract: false}

expect:
  - when:
      v:
        [rejected-expected, rejected-within, wrong_output-refused-silently, supported-not-refused,
         blocked-misspelt-function, blocked-misspelt-module, blocked-import-refuses, blocked-argument-refuses,
         blocked-misspelt-assignment, blocked-misspelt-exception, blocked-late-import, crashed-afterwards,
         crashed-other-error, crashed-exit, timeout-hangs, skipped-absent, skipped-needs-hardware]
    status: rejected
    error: {match: .}
