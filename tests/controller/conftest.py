import pytest
from support.site import DrivenSite


@pytest.fixture
def site(tmp_path):
    """Two racks of four nodes, with the controller running."""
    with DrivenSite(tmp_path) as site:
        site.start_controller()
        yield site
