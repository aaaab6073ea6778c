import runpy
import shutil
from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent


class BuildWithConfigs(build_py):
    """Put configs and tools in the wheel, where OpenMMLab looks for them."""

    def run(self) -> None:
        super().run()
        target = Path(self.build_lib, 'mmsynssl', '.mim')
        for name in 'configs', 'tools':
            shutil.copytree(
                ROOT / name,
                target / name,
                ignore=shutil.ignore_patterns('__pycache__'),
                dirs_exist_ok=True,
            )
        shutil.copy(ROOT / 'model-index.yml', target)


def read_requirements(*names: str) -> list[str]:
    """Return the requirements in ``requirements/<name>.txt`` for each name."""
    return [
        requirement
        for name in names
        for line in (ROOT / f'requirements/{name}.txt').read_text().split('\n')
        if (requirement := line.partition('#')[0].strip())
    ]


setup(
    name='mmsynssl',
    version=runpy.run_path(str(ROOT / 'mmsynssl/version.py'))['__version__'],
    description='Vision models from synthetic scenes and unlabeled images',
    long_description=(ROOT / 'README.md').read_text(encoding='utf-8'),
    long_description_content_type='text/markdown',
    license='Apache-2.0',
    packages=find_packages(include=['mmsynssl*']),
    package_data={'mmsynssl': ['**/*.html', 'weights/*.pth']},
    classifiers=['Operating System :: POSIX :: Linux'],
    python_requires='>=3.11',
    install_requires=read_requirements('runtime'),
    extras_require=dict(
        heic=read_requirements('heic'),
        optional=read_requirements('optional'),
        tests=read_requirements('tests', 'optional', 'heic'),
    ),
    entry_points={'console_scripts': ['mmsynssl = mmsynssl.cli:main']},
    cmdclass={'build_py': BuildWithConfigs},
)
