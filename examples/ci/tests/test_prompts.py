def test_the_prompt_is_no_worse_than_on_main(asi_check):
    asi_check("cases.csv", against="main")
