from pathlib import Path

from setuptools import find_packages, setup

NAME = 'ros2_posenet'
COMMANDS = [
    'compare_trajectories',
    'estimate_bag',
    'evaluate_odometry',
    'evaluate_pose',
    'label_bags',
    'mark_panel',
    'play_dive',
    'pose_estimator',
    'posenet_demo',
    'simulate_dive',
    'train_fusion',
    'train_odometry',
    'train_posenet',
]

setup(
    name=NAME,
    version='0.2.0',
    description='The 6-DoF pose of a subsea valve from a camera and an IMU, with no marker',
    license='Apache-2.0',
    python_requires='>=3.14',
    packages=[
        *find_packages(include=[NAME, f'{NAME}.*']),
        f'{NAME}_training',
        *(f'{NAME}_training.{name}' for name in find_packages('training')),
    ],
    package_dir={f'{NAME}_training': 'training'},
    package_data={
        NAME: ['py.typed', 'demo_model/*', '*/*.html.j2', 'marking/static/*', 'ros/*.xml']
    },
    data_files=[
        ('share/ament_index/resource_index/packages', [f'resource/{NAME}']),
        (f'share/{NAME}', ['package.xml']),
        *(
            (f'share/{NAME}/{d}', sorted(map(str, Path(d).glob('*.*'))))
            for d in ('launch', 'config')
        ),
    ],
    install_requires=[
        'av>=19.2',
        'charset-normalizer>=3.5',
        'embreex>=4.4; platform_machine == "x86_64"',
        'h5py>=3.16',
        'jinja2>=3.1',
        'matplotlib>=3.11',
        'mcap>=1.7',
        'numpy>=2.6',
        'opencv-python-headless>=5.1',
        'pydantic>=2.14',
        'pymavlink>=2.4.50',
        'rosbags>=0.11.11',
        'ruamel.yaml>=0.19',
        'scipy>=1.18',
        'simplejpeg>=1.9',
        'threadpoolctl>=3.8',
        'tqdm>=4.70',
        'trimesh>=5.2',
        'tyro>=1.0',
    ],
    extras_require={
        'cpu': ['onnxruntime>=1.32'],
        'gpu': ['onnx', 'onnxruntime-gpu[cuda,cudnn]>=1.32'],
        'train': [
            'huggingface-hub',
            'lightning-fabric>=2.6',
            'onnx',
            'onnxscript',
            'safetensors',
            'tensorboard',
            'timm>=1.1',
            'torch>=2.16',
            'torchvision',
        ],
        'test': [
            'evo',
            'hypothesis',
            'playwright',
            'poselib; platform_machine == "x86_64"',
            'pytest',
            'pytest-xdist',
        ],
        'benchmark': ['pycolmap; platform_machine == "x86_64"'],
        'lint': ['import-linter', 'mypy', 'ruff'],
    },
    entry_points={'console_scripts': [f'{name} = {NAME}.cli.{name}:main' for name in COMMANDS]},
)
