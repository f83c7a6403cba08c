import pytest
from osc.harness import EngineProcess, OscClient, write_two_sources


@pytest.fixture(scope="package")
def engine(tmp_path_factory):
    """An engine whose single `separate` worker has already run a job."""
    directory = tmp_path_factory.mktemp("engine")
    with EngineProcess(directory, "--workers", 1) as engine:
        client = OscClient(engine.port)
        assert client.run_job("separate", "warm", "dasss", write_two_sources(directory / "warm.wav"))[-1] == (
            "done",
            "warm",
        )
        client.close()
        yield engine


@pytest.fixture
def connect_client():
    clients = []

    def create_client(engine, transport="udp"):
        clients.append(OscClient(engine.port, transport))
        return clients[-1]

    yield create_client
    for client in clients:
        client.close()


@pytest.fixture
def osc_client(engine, connect_client):
    return connect_client(engine)


@pytest.fixture
def input_path(tmp_path):
    return write_two_sources(tmp_path / "take.wav")
