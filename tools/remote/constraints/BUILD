# Every `samesight_test` loads this package, so it uses no rule that some release of Bazel lacks.
package(default_visibility = ["//visibility:public"])

constraint_setting(name = "machine")

constraint_value(
    name = "prepared_worker",
    constraint_setting = ":machine",
)

config_setting(
    name = "on_worker",
    constraint_values = [":prepared_worker"],
)
