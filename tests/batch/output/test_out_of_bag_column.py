from hpcval.batch.output.candidate_table import build_candidate_table


def test_out_of_bag_column_names_its_metric(evaluate_table, regression_columns):
    sections = '[validation]\nfolds = 2\n[select]\nmetric = "r2"\n[[model]]\nfamily = "forest"\ntrees = 10'
    table = build_candidate_table(evaluate_table(regression_columns, sections), None, [0])
    assert {"out-of-bag MSE", "validation R2"} <= set(table.header)
