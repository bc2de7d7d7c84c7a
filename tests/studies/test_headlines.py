from tests.click_logs import made_up_log
from thompsonlab.commands.compare import compare


def test_the_study_plays_a_log_from_a_path_as_from_a_frame(encoder, tmp_path):
    (log := made_up_log(60)).to_csv(path := tmp_path / "log.csv", index=False)
    shape = {"encoder": encoder, "agents": ["uniform-ts"], "runs": 4, "horizon": 50}
    first, second = (
        compare("headlines", data=data, **shape).agents["uniform-ts"].regret for data in (log, path)
    )
    assert (first > 0).all()
    assert first.tolist() == second.tolist()
